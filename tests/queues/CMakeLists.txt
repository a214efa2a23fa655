# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The queue code on its own, with the tests playing the adapter; and the checker's containers.
find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(queue-tests checker_containers_test.cpp completion_test.cpp courtesy_test.cpp posting_test.cpp
               sizing_test.cpp srq_test.cpp)
target_compile_options(queue-tests PRIVATE -O0 -g1 -fsanitize=address,undefined
                                           -fno-sanitize-recover=all)
compile_by_directory(queue-tests)
target_link_options(queue-tests PRIVATE -fsanitize=address,undefined)
target_link_libraries(queue-tests PRIVATE GTest::gtest_main)
gtest_discover_tests(queue-tests DISCOVERY_MODE PRE_TEST)
