# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Unit tests of the RoCEv2 codec, the staging ring, and the link between two processes.
find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(wire-tests link_test.cpp roce_test.cpp staging_ring_test.cpp ../../process/common/link.cpp
               ../../firmware/wire/roce_parser.cpp ../../firmware/wire/roce_writer.cpp)
target_compile_options(wire-tests PRIVATE -O0 -g1 -fsanitize=address,undefined
                       -fno-sanitize-recover=all)
target_link_options(wire-tests PRIVATE -fsanitize=address,undefined)
target_link_libraries(wire-tests PRIVATE GTest::gtest_main deflate)
gtest_discover_tests(wire-tests DISCOVERY_MODE PRE_TEST)
