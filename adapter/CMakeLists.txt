# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The `nohca` program, and the switch that it shares with the simulator.
add_library(fabric STATIC fabric/staged_port.cpp fabric/switch.cpp)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(adapter_needs REQUIRED IMPORTED_TARGET GLOBAL libdeflate libpcap libseccomp)

# The server, for tests and fuzzers too.
add_library(adapter OBJECT
  capture.cpp card.cpp options.cpp server.cpp server_control.cpp values.cpp
  control/client.cpp control/service.cpp
  os/file.cpp os/keeper.cpp os/poller.cpp os/sandbox.cpp os/scheduler.cpp os/socket.cpp
  pci/config_space.cpp pci/dma_space.cpp pci/function.cpp pci/interrupts.cpp pci/memory_file.cpp
  uplink/link.cpp uplink/stream_link.cpp uplink/tap_link.cpp uplink/uplinks.cpp
  vfio/endpoint.cpp vfio/message_reader.cpp vfio/session.cpp)
target_link_libraries(adapter
  PUBLIC fabric firmware spdlog::spdlog PkgConfig::adapter_needs
  PRIVATE nlohmann_json::nlohmann_json)

# The data path is inlined at link time, Board::map above all. The rest would only slow the link.
set_target_properties(fabric PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
set_source_files_properties(card.cpp server.cpp PROPERTIES COMPILE_OPTIONS -flto)
target_link_options(adapter INTERFACE -flto=auto)

# The other commands wait for sockets, so they are compiled for a quick build.
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS tool/*.cpp)
list(APPEND tool_sources main.cpp config_file.cpp os/ownership.cpp os/program.cpp)
set_source_files_properties(${tool_sources} PROPERTIES COMPILE_OPTIONS "-Og;-g1")

add_executable(nohca serve.cpp ${tool_sources})
target_compile_definitions(nohca PRIVATE NOHCA_VERSION="${PROJECT_VERSION}")
target_link_libraries(nohca PRIVATE
  adapter CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ibverbs)
install(TARGETS nohca)
