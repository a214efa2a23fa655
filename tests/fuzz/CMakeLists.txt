# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The fuzz targets, on the simulator's sanitized objects. `fuzz-replay` needs no libFuzzer.
option(NOHCA_LIBFUZZER "Instrument for libFuzzer, which takes clang" OFF)

get_target_property(hub_sources hub SOURCES)
list(FILTER hub_sources EXCLUDE REGEX "/start.cpp$")
set(hub_needs capture.cpp values.cpp control/service.cpp os/file.cpp os/socket.cpp os/spool.cpp)
list(TRANSFORM hub_needs PREPEND ${CMAKE_SOURCE_DIR}/adapter/)
add_library(fuzzed-hub STATIC ${hub_sources} ${hub_needs})
target_compile_options(fuzzed-hub PRIVATE $<TARGET_PROPERTY:sim-asan,INTERFACE_COMPILE_OPTIONS>
                       $<IF:$<BOOL:${NOHCA_LIBFUZZER}>,-O1,-O0>)
target_link_libraries(fuzzed-hub PUBLIC PkgConfig::adapter_needs)
compile_by_directory(fuzzed-hub)

add_library(fuzz-targets OBJECT
  answers.cpp checkpoint.cpp edits.cpp frames.cpp host_input.cpp hub.cpp stage.cpp stage_samples.cpp
  stage_setup.cpp target.cpp tour.cpp vfio_user.cpp)
target_link_libraries(fuzz-targets PUBLIC sim-asan fuzzed-hub pci-function)
compile_by_directory(fuzz-targets)
# They use the names of the firmware where the others use those of the simulator.
set_source_files_properties(frames.cpp hub.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(NOHCA_LIBFUZZER)
  add_executable(nohca-fuzz libfuzzer.cpp)
  target_link_libraries(nohca-fuzz PRIVATE fuzz-targets sim-asan)
  target_compile_options(pci-function PRIVATE -O1 -fsanitize=fuzzer-no-link
                         $<TARGET_PROPERTY:sim-asan,INTERFACE_COMPILE_OPTIONS>)
  target_compile_options(fuzzed-hub PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(nohca-fuzz PRIVATE -fsanitize=fuzzer)
  target_compile_options(nohca-fuzz PRIVATE -O1 -fsanitize=fuzzer-no-link)
  # The simulator's directory comes after this one.
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR}
                 CALL target_compile_options sim-asan PRIVATE -O1 -fsanitize=fuzzer-no-link)
  target_compile_options(fuzz-targets PRIVATE -O1)
  return()
endif()

target_compile_options(fuzz-targets PRIVATE -O0)
add_executable(fuzz-replay replay.cpp)
target_compile_options(fuzz-replay PRIVATE -O0)
target_link_libraries(fuzz-replay PRIVATE fuzz-targets sim-asan)
foreach(target vfio-user commands descriptors frames answers rings hub connections)
  add_test(NAME fuzz.${target} COMMAND fuzz-replay ${target})
  set_tests_properties(fuzz.${target} PROPERTIES LABELS slow)
endforeach()
