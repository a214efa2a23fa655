# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What the verbs promise, checked in the simulator.
file(GLOB verbs_sources CONFIGURE_DEPENDS *.cpp)
add_executable(sim-verbs ../fixture.cpp ${verbs_sources})

# The product and the board are sanitized. The tests' own code is not, so that it compiles quickly.
target_link_libraries(sim-verbs PRIVATE $<TARGET_OBJECTS:sim-asan> deflate GTest::gtest_main)
target_compile_options(sim-verbs PRIVATE -O0 -g1)
target_link_options(sim-verbs PRIVATE -fsanitize=address,undefined)
target_precompile_headers(sim-verbs PRIVATE ../fixture.hpp)
gtest_discover_tests(sim-verbs DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER -Congestion*)
add_test(NAME sim.congestion COMMAND sim-verbs --gtest_filter=Congestion*)
set_tests_properties(sim.congestion PROPERTIES LABELS full)
