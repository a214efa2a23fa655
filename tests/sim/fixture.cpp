// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// In a test, the simulator's complaints are failures.
#include "fixture.hpp"

namespace nohca::sim {

void complain(const std::string& problem) {
    ADD_FAILURE() << problem;
}

} // namespace nohca::sim
