// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The page fault of a QP. It has one at a time: whatever else meets an absent page waits with it.
#pragma once

#include "resources.hpp"

namespace nohca::firmware {

class Qp;

class Paging {
public:
    Paging(Resources& adapter, Qp& qp) : adapter_(adapter), qp_(qp) {}

    /// For the error of a mapping. True if the work is to be tried again once the QP is resumed.
    /// Otherwise it fails with `error`, which then no longer says `page_absent`.
    [[gnu::cold]] bool waits_for(WorkError& error, const Pieces& mapped, u32 ahead = 0);

    bool is_waiting() const { return fault_.length != 0; }
    /// All zeroes until the host has been told.
    hw::PageFault reported() const { return report_at_ == 0 ? fault_ : hw::PageFault{}; }
    void resume(const hw::ResumeQp& command);
    void reset() { fault_ = failed_ = {}; }

    /// Tells the host of a fault that has been held back for long enough. True while it is not.
    bool holds_report();

private:
    Resources& adapter_;
    Qp& qp_;
    hw::PageFault fault_{};
    hw::PageFault failed_{}; ///< until a request has met it again
    Time report_at_ = 0;
};

} // namespace nohca::firmware
