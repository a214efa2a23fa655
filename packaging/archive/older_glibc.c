// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The one function of glibc 2.36 that Debian 12's libstdc++ calls, so that 2.35 will do.
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((visibility("hidden"))) uint32_t __wrap_arc4random(void) {
    uint32_t value = 0;
    if (getentropy(&value, sizeof(value)) != 0)
        abort();
    return value;
}
