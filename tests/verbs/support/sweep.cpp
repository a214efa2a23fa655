// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Drives the kernel's fault injection through debugfs and /proc/thread-self/fail-nth.
#include "sweep.hpp"

#include <algorithm>
#include <cstdio>
#include <fcntl.h>
#include <fstream>
#include <sstream>
#include <unistd.h>

#include "setup.hpp"

namespace checks {
namespace {

struct Range {
    u64 start = 0;
    u64 end = ~u64{0};
};

/// It spans nohca.ko and, if that is loaded, nohca_soft.ko.
Range code_of_nohca() {
    Range code{.start = ~u64{0}, .end = 0};
    std::ifstream modules("/proc/modules");
    for (std::string line; std::getline(modules, line);) {
        std::string name;
        std::string unused;
        u64 size = 0;
        u64 start = 0;
        std::istringstream(line) >> name >> size >> unused >> unused >> unused >> std::hex >> start;
        if (name == "nohca" || name == "nohca_soft")
            code = {std::min(code.start, start), std::max(code.end, start + size)};
    }
    EXPECT(code.start != 0 && code.start < code.end);
    return code;
}

void configure(const std::string& setting, u64 value) {
    trying("%s", setting.c_str());
    EXPECT_OK(write_file("/sys/kernel/debug/" + setting, std::to_string(value)));
}

/// The settings are the whole kernel's, so each sweep makes its own.
void select_steps(u32 depth) {
    const Range callers = depth == 0 ? Range{} : code_of_nohca();
    for (const std::string kind : {"failslab", "fail_page_alloc", "fail_usercopy"}) {
        configure(kind + "/verbose", 0);
        configure(kind + "/stacktrace-depth", depth);
        configure(kind + "/require-start", callers.start);
        configure(kind + "/require-end", callers.end);
    }
    for (const char* exemption :
         {"failslab/ignore-gfp-wait", "fail_page_alloc/ignore-gfp-wait",
          "fail_page_alloc/ignore-gfp-highmem", "fail_page_alloc/min-order"})
        configure(exemption, 0);
}

} // namespace

Sweep::Sweep(u32 depth) : depth_(depth), fail_nth_(open("/proc/thread-self/fail-nth", O_RDWR)) {
    EXPECT_GE(fail_nth_, 0);
}

Sweep::~Sweep() {
    close(fail_nth_);
}

void Sweep::arm(u32 step) const {
    const std::string text = std::to_string(step);
    // While it is armed, this very write can be the step that fails.
    while (pwrite(fail_nth_, text.data(), text.size(), 0) < 0)
        EXPECT_EQ(errno, EFAULT);
}

bool Sweep::disarm() const {
    char steps_left = 0;
    const bool struck = pread(fail_nth_, &steps_left, 1, 0) == 1 && steps_left == '0';
    arm(0);
    return struck;
}

void Sweep::run(const char* name, const Attempt& attempt) const {
    select_steps(depth_);
    const u64 started = now();
    u32 refusals = 0;
    u32 step = 0;
    for (bool struck = true; struck;) {
        trying("%s, step %u", name, ++step);
        arm(step);
        const int error = attempt.run();
        struck = disarm();
        if (!struck)
            EXPECT_OK(error);
        // The kernel has a way round some failures.
        if (error == 0)
            attempt.undo();
        else
            ++refusals;
        attempt.check_clean();
    }
    std::printf("%s: %u steps, %u refusals, %lu ms\n", name, step - 1, refusals,
                (now() - started) / millisecond);
    EXPECT_GE(refusals, 1);
}

} // namespace checks
