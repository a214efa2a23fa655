// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Writes the frames that enter the switch to a pcap file.
#pragma once

#include <memory>
#include <string>

#include "fabric/port.hpp"

struct pcap_dumper;

namespace nohca::adapter {

class Capture final : public fabric::Observer, Pinned {
public:
    explicit Capture(std::string path);
    ~Capture() { flush(); }

    void observe(ConstBytes frame) override;
    /// A file that cannot be written ends the capture, with a message, but not the server.
    void flush();

private:
    void stop();

    std::string path_;
    std::unique_ptr<pcap_dumper, void (*)(pcap_dumper*)> file_;
};

} // namespace nohca::adapter
