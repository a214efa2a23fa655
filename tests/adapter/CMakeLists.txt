# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The host program: its parts in this process, and the whole of it through its sockets.
find_package(GTest REQUIRED)
find_package(spdlog REQUIRED)
include(GoogleTest)

add_executable(adapter_tests
  client.cpp guest.cpp serve.cpp
  command_line_test.cpp control_test.cpp dma_space_test.cpp fabric_test.cpp keeper_test.cpp
  parts_test.cpp threads_test.cpp traffic_test.cpp uplink_test.cpp vfio_user_test.cpp)
target_compile_definitions(adapter_tests PRIVATE NOHCA_PROGRAM="$<TARGET_FILE:nohca>"
                                                 THREADED_SERVER="$<TARGET_FILE:threaded-server>")
target_compile_options(adapter_tests PRIVATE -O0 -g1)
compile_by_directory(adapter_tests)
target_link_libraries(adapter_tests PRIVATE adapter GTest::gmock GTest::gtest_main)
add_dependencies(adapter_tests nohca threaded-server)
gtest_discover_tests(adapter_tests TEST_PREFIX adapter. TEST_FILTER -*Threads*:Keeper.* PROPERTIES TIMEOUT 60)
# They wait for timeouts of seconds.
gtest_discover_tests(adapter_tests TEST_PREFIX adapter. TEST_FILTER Keeper.* PROPERTIES TIMEOUT 60 LABELS slow)
add_test(NAME adapter.threads COMMAND adapter_tests --gtest_filter=*Threads*)
set_tests_properties(adapter.threads PROPERTIES LABELS slow)

get_target_property(server_sources adapter SOURCES)
get_target_property(function_sources pci-function SOURCES)
list(APPEND server_sources ${function_sources})
list(TRANSFORM server_sources PREPEND ../../adapter/)
add_executable(threaded-server threaded_server.cpp ${server_sources})
target_link_libraries(threaded-server PRIVATE device-tsan spdlog::spdlog PkgConfig::adapter_needs)
set_target_properties(threaded-server PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(../../adapter/os/scheduler.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
