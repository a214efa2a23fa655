# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The native benchmarks: one on the simulator's board, and one with real servers.
find_package(nlohmann_json REQUIRED)

add_executable(nohca-bench-native native.cpp)
target_link_libraries(nohca-bench-native PRIVATE sim-plain nlohmann_json::nlohmann_json)
set_target_properties(nohca-bench-native PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)

add_executable(nohca-bench-servers servers.cpp bare_tap.cpp
               ../adapter/client.cpp ../adapter/guest.cpp ../adapter/serve.cpp)
target_compile_definitions(nohca-bench-servers PRIVATE NOHCA_PROGRAM="$<TARGET_FILE:nohca>")
target_link_libraries(nohca-bench-servers PRIVATE adapter nlohmann_json::nlohmann_json)
add_dependencies(nohca-bench-servers nohca)
