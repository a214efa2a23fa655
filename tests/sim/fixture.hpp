// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the simulator's tests start from.
#pragma once

#include <gtest/gtest.h>

#include "board/world.hpp"

namespace nohca::sim {

using hw::Access;
using hw::Cause;
using hw::Counter;
using hw::EventType;
using hw::QpState;
using hw::QpType;
using hw::SendFlag;
using Op = hw::SendOpcode;
using Status = hw::CompletionStatus;

/// Two hosts with a process each, joined by the one-copy path.
struct TwoHosts : testing::Test {
    World world;
    Network& network = world.network();
    Process& a = world.add_host().spawn();
    Process& b = world.add_host().spawn();
};

/// The same, once for each path: `NOHCA_ON_EACH_PATH(Suite);` and then `TEST_P(Suite, Name)`.
struct EachPath : TwoHosts, testing::WithParamInterface<Path> {
    EachPath() { network.path = GetParam(); }
};

inline std::string path_name(const testing::TestParamInfo<Path>& info) {
    return std::array{"one_copy", "packets", "wire"}[raw(info.param)];
}

#define NOHCA_ON_EACH_PATH(Suite)                                                                  \
    struct Suite : EachPath {};                                                                    \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Path::one_copy, Path::packets, Path::wire),  \
                             path_name)

} // namespace nohca::sim
