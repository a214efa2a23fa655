// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The shared libraries in this process.
#pragma once

#include <cstring>

#include <link.h>

namespace nohca::os {

/// The path of the first that has `part` in it, or null.
inline const char* loaded_library(const char* part) {
    const char* text = part;
    const auto is_it = [](dl_phdr_info* library, size_t, void* place) {
        const char*& wanted = *static_cast<const char**>(place);
        if (!std::strstr(library->dlpi_name, wanted))
            return 0;
        wanted = library->dlpi_name;
        return 1;
    };
    return dl_iterate_phdr(is_it, static_cast<void*>(&text)) != 0 ? text : nullptr;
}

} // namespace nohca::os
