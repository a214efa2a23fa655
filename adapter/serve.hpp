// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca serve`, from its checked options to its end.
#pragma once

#include "options.hpp"

namespace nohca::adapter {

void serve(const ServeOptions& options);

} // namespace nohca::adapter
