// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// On-demand paging inside a program. The adapter uses the program's own addresses, so pages may
// move under it as they like. It has to be told only when an address goes, or loses a right.
#pragma once

#include <nohca/base/types.hpp>

namespace nohca::process {

/// Around a call that unmaps or protects memory. Until it ends, no page is brought in.
class MappingChange : Pinned {
public:
    MappingChange();
    ~MappingChange();

    /// Returns once the adapter has let go of the range.
    void take_back(const void* start, size_t length) const;
};

} // namespace nohca::process
