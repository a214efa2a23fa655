// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Tells a program whose libibverbs will find no provider.
#pragma once

namespace nohca::process {

/// Says it once, with the way out. For when the program is about to look for devices.
void check_for_provider();

} // namespace nohca::process
