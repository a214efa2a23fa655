# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The simulator, built three ways: plain for benchmarks, under ASan and UBSan, and under TSan.
find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB board CONFIGURE_DEPENDS board/*.cpp
     ${CMAKE_SOURCE_DIR}/drivers/infiniband/sw/nohca/board/*.cpp)
list(FILTER board EXCLUDE REGEX "/seam.cpp$") # the simulator stands in its place
file(GLOB core CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/drivers/infiniband/hw/nohca/core/*.cpp)
file(GLOB_RECURSE device CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/firmware/*.cpp
     ${CMAKE_SOURCE_DIR}/adapter/fabric/*.cpp)
file(GLOB scenario CONFIGURE_DEPENDS scenario/*.cpp)
file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)

function(add_simulator name)
  add_library(${name} OBJECT ${board} ${ARGN})
  compile_by_directory(${name})
  target_link_libraries(${name} PUBLIC deflate)
endfunction()

add_simulator(sim-asan ${core} ${device})
target_compile_options(sim-asan PRIVATE -Og PUBLIC -g1 -D_GLIBCXX_ASSERTIONS
                       -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(sim-asan PUBLIC -fsanitize=address,undefined)

add_executable(sim-tests fixture.cpp ${tests})
target_link_libraries(sim-tests PRIVATE sim-asan GTest::gtest_main)
target_compile_options(sim-tests PRIVATE -O0)
target_precompile_headers(sim-tests PRIVATE fixture.hpp)
gtest_discover_tests(sim-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER -Crowd*)
add_test(NAME sim.crowds COMMAND sim-tests --gtest_filter=Crowd*)

add_executable(nohca-sim ${scenario})
target_link_libraries(nohca-sim PRIVATE sim-asan)
target_compile_options(nohca-sim PRIVATE -Og)
compile_by_directory(nohca-sim)
add_test(NAME sim.seeds.quick COMMAND nohca-sim 1 50)
add_test(NAME sim.seeds.low COMMAND nohca-sim 51 200)
add_test(NAME sim.seeds.high COMMAND nohca-sim 201 2000)
set_tests_properties(sim.seeds.low PROPERTIES LABELS slow)
set_tests_properties(sim.crowds sim.seeds.high PROPERTIES LABELS full)

# Only the main thread enters the driver core, so TSan can do with the plain one.
add_library(sim-core STATIC ${core})
compile_by_directory(sim-core)

add_library(device-tsan STATIC ${device})
compile_by_directory(device-tsan)
target_compile_options(device-tsan PUBLIC -Og -g1 -fsanitize=thread)
target_link_options(device-tsan PUBLIC -fsanitize=thread)
add_simulator(sim-tsan)
target_link_libraries(sim-tsan PUBLIC device-tsan)
add_executable(sim-threads fixture.cpp threads/threads_test.cpp)
target_link_libraries(sim-threads PRIVATE sim-tsan sim-core GTest::gtest_main)
add_test(NAME sim.threads COMMAND sim-threads)

add_simulator(sim-plain)
target_link_libraries(sim-plain PUBLIC sim-core fabric firmware)
add_executable(nohca-sim-fast EXCLUDE_FROM_ALL ${scenario})
target_link_libraries(nohca-sim-fast PRIVATE sim-plain)
set_target_properties(sim-plain nohca-sim-fast PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/verbs/CMakeLists.txt)
  add_subdirectory(verbs)
endif()
