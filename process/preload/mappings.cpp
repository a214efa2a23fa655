// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The functions of libc that take memory away, replaced for the sake of on-demand MRs.
#include <cstdarg>
#include <cstdint>

#include <sys/mman.h>

#include "next.hpp"
#include "process/verbs/mirrors.hpp"

using nohca::process::MappingChange;

namespace {

using Map = void*(void*, size_t, int, int, int, off_t);

void* map(Map* next, void* start, size_t length, int protection, int flags, int file,
          off_t offset) {
    if ((flags & MAP_FIXED) == 0)
        return next(start, length, protection, flags, file, offset);
    const MappingChange change;
    change.take_back(start, length);
    return next(start, length, protection, flags, file, offset);
}

} // namespace

NOHCA_REPLACE(void*, mmap, void* start, size_t length, int protection, int flags, int file,
              off_t offset) {
    return map(NOHCA_NEXT(mmap, Map), start, length, protection, flags, file, offset);
}

NOHCA_REPLACE(void*, mmap64, void* start, size_t length, int protection, int flags, int file,
              off_t offset) {
    return map(NOHCA_NEXT(mmap64, Map), start, length, protection, flags, file, offset);
}

NOHCA_REPLACE(int, munmap, void* start, size_t length) {
    const MappingChange change;
    change.take_back(start, length);
    return NOHCA_NEXT(munmap, int(void*, size_t))(start, length);
}

NOHCA_REPLACE(int, mprotect, void* start, size_t length, int protection) {
    const MappingChange change;
    change.take_back(start, length);
    return NOHCA_NEXT(mprotect, int(void*, size_t, int))(start, length, protection);
}

NOHCA_REPLACE(void*, mremap, void* start, size_t length, size_t new_length, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void* target = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);
    const MappingChange change;
    change.take_back(start, length);
    if ((flags & MREMAP_FIXED) != 0)
        change.take_back(target, new_length);
    return NOHCA_NEXT(mremap, void*(void*, size_t, size_t, int, ...))(start, length, new_length,
                                                                      flags, target);
}

/// The segment's size is not known here.
NOHCA_REPLACE(int, shmdt, const void* start) {
    const MappingChange change;
    change.take_back(start, SIZE_MAX);
    return NOHCA_NEXT(shmdt, int(const void*))(start);
}
