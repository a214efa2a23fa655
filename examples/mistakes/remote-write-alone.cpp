// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A region asks for remote write without local write.
#include "helper.hpp"

int main() {
    End().new_region(IBV_ACCESS_REMOTE_WRITE);
}
