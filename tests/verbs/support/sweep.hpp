// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Fails each step of an attempt in turn, on a kernel that has fault injection.
#pragma once

#include <functional>

#include "check.hpp"

namespace checks {

/// A step is an allocation of objects or pages, a copy from or to the process, or a mailbox
/// command.
class Sweep {
public:
    struct Attempt {
        std::function<int()> run;          ///< returns 0 or an errno
        std::function<void()> undo;        ///< after a success
        std::function<void()> check_clean; ///< after a failure, and after `undo`
    };

    /// Deep enough for each allocation that nohca asks for, and for the first few within each call
    /// that registers something. Further down lie thousands of sysfs entries.
    static constexpr u32 near_nohca = 8;

    /// Allocations and copies count only with nohca's code among their `depth` innermost callers.
    /// With a depth of 0, all count.
    explicit Sweep(u32 depth);
    Sweep(const Sweep&) = delete;
    ~Sweep();

    /// Goes on until an attempt has ended before its failure's turn; that one must succeed. At
    /// least one failure must reach the caller.
    void run(const char* name, const Attempt& attempt) const;

private:
    void arm(u32 step) const;
    /// Returns whether the failure has come.
    bool disarm() const;

    u32 depth_;
    int fail_nth_;
};

} // namespace checks
