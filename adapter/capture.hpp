// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Writes the frames that enter the switch to a pcap file.
#pragma once

#include <memory>
#include <string>

#include "fabric/port.hpp"
#include "os/descriptor.hpp"

struct pcap_dumper;

namespace nohca::adapter {

class Capture final : public fabric::Observer, Pinned {
public:
    /// A new file is private, since it will hold the guests' data.
    static os::Descriptor open(const std::string& path);

    Capture(std::string path, os::Descriptor file);
    ~Capture() { flush(); }

    const std::string& path() const { return path_; }
    bool is_on() const { return file_ != nullptr; }
    u64 frames() const { return frames_; }

    void observe(ConstBytes frame) override;
    /// A file that cannot be written ends the capture, with a message, but not the server.
    void flush();

private:
    void stop();

    std::string path_;
    u64 frames_ = 0;
    std::unique_ptr<pcap_dumper, void (*)(pcap_dumper*)> file_;
};

} // namespace nohca::adapter
