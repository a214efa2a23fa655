// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The capture file, through libpcap.
#include "capture.hpp"

#include <fcntl.h>
#include <pcap/pcap.h>
#include <spdlog/spdlog.h>

namespace nohca::adapter {

os::Descriptor Capture::open(const std::string& path) {
    return os::Descriptor(
        os::check(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
                  "cannot capture to " + path));
}

Capture::Capture(std::string path, os::Descriptor file)
    : path_(std::move(path)), file_(nullptr, pcap_dump_close) {
    FILE* stream = fdopen(file.get(), "w");
    if (!stream)
        os::throw_errno("cannot capture to " + path_);
    file.release();
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, fabric::max_frame,
                                             PCAP_TSTAMP_PRECISION_NANO),
        pcap_close);
    file_.reset(pcap_dump_fopen(format.get(), stream));
    if (!file_)
        throw std::runtime_error(std::string("cannot capture to ") + pcap_geterr(format.get()));
}

void Capture::observe(ConstBytes frame) {
    if (!file_)
        return;
    ++frames_;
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
