# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The fuzz targets, on the simulator's sanitized objects. `fuzz-replay` needs no libFuzzer.
option(NOHCA_LIBFUZZER "Instrument for libFuzzer, which takes clang" OFF)

find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(fuzz-targets OBJECT
  answers.cpp checkpoint.cpp edits.cpp frames.cpp host_input.cpp stage.cpp stage_samples.cpp
  stage_setup.cpp target.cpp tour.cpp vfio_user.cpp)
target_link_libraries(fuzz-targets PUBLIC sim-asan spdlog::spdlog)

# The parts of the server that need neither a socket nor its board.
set(server_parts "/(pci/[a-z_]+|vfio/(message_reader|session)|os/poller)[.]cpp")

if(NOHCA_LIBFUZZER)
  file(GLOB_RECURSE server CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/adapter/*.cpp)
  list(FILTER server INCLUDE REGEX "/adapter${server_parts}")
  add_executable(nohca-fuzz libfuzzer.cpp ${server})
  target_link_libraries(nohca-fuzz PRIVATE fuzz-targets sim-asan nlohmann_json::nlohmann_json)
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
set(server "$<FILTER:$<TARGET_OBJECTS:adapter>,INCLUDE,${server_parts}>")
set_target_properties(fuzz-targets PROPERTIES SERVER_OBJECTS ${server})
target_link_libraries(fuzz-replay PRIVATE fuzz-targets sim-asan ${server})
foreach(target vfio-user commands descriptors frames answers)
  add_test(NAME fuzz.${target} COMMAND fuzz-replay ${target})
endforeach()
