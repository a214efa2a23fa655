// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An spdlog sink on a spool.
#include "log.hpp"

#include <mutex>

#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "os/spool.hpp"

namespace nohca::adapter {
namespace {

class SpoolSink final : public spdlog::sinks::base_sink<std::mutex> {
public:
    ~SpoolSink() override { spool_.drain(std::chrono::seconds(1)); }

private:
    void sink_it_(const spdlog::details::log_msg& message) override {
        if (spool_.is_full()) {
            ++lost_;
            return;
        }
        if (lost_ != 0)
            spool_.add(
                fmt::format("nohca: {} lines of the log were lost\n", std::exchange(lost_, 0)));
        spdlog::memory_buf_t line;
        formatter_->format(message, line);
        spool_.add({line.data(), line.size()});
    }
    void flush_() override {}

    os::Spool spool_{os::Descriptor(dup(STDERR_FILENO)), size_t{1} << 20};
    u64 lost_ = 0;
};

void log_to(spdlog::sink_ptr sink) {
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("nohca", std::move(sink)));
    spdlog::set_pattern("%n: %v");
}

} // namespace

void log_directly() {
    log_to(std::make_shared<spdlog::sinks::stderr_sink_st>());
}

SpooledLog::SpooledLog() {
    log_to(std::make_shared<SpoolSink>());
}

SpooledLog::~SpooledLog() {
    log_directly();
}

} // namespace nohca::adapter
