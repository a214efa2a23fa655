// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The capture file, through libpcap.
#include "capture.hpp"

#include <pcap/pcap.h>
#include <spdlog/spdlog.h>

namespace nohca::adapter {

Capture::Capture(std::string path) : path_(std::move(path)), file_(nullptr, pcap_dump_close) {
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, fabric::max_frame,
                                             PCAP_TSTAMP_PRECISION_NANO),
        pcap_close);
    file_.reset(pcap_dump_open(format.get(), path_.c_str()));
    if (!file_)
        throw std::runtime_error(std::string("cannot capture to ") + pcap_geterr(format.get()));
}

void Capture::observe(ConstBytes frame) {
    if (!file_)
        return;
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const auto length = static_cast<u32>(frame.size());
    const pcap_pkthdr header{.ts = {now.tv_sec, now.tv_nsec}, .caplen = length, .len = length};
    pcap_dump(reinterpret_cast<u_char*>(file_.get()), &header,
              reinterpret_cast<const u_char*>(frame.data()));
    if (ferror(pcap_dump_file(file_.get())) != 0)
        stop();
}

void Capture::flush() {
    if (file_ && pcap_dump_flush(file_.get()) < 0)
        stop();
}

void Capture::stop() {
    spdlog::error("{}: {}; the capture ends here", path_, std::generic_category().message(errno));
    file_.reset();
}

} // namespace nohca::adapter
