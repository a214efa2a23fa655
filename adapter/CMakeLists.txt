# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The server of `nohca serve`, and the switch that it shares with the simulator.
add_library(fabric STATIC fabric/staged_port.cpp fabric/switch.cpp)
compile_by_directory(fabric)

find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(adapter_needs REQUIRED IMPORTED_TARGET GLOBAL libdeflate libpcap libseccomp)

# The PCI function behind a vfio-user session. It needs neither a socket nor a board, so it can be fuzzed.
add_library(pci-function STATIC
  os/poller.cpp vfio/message_reader.cpp vfio/session.cpp
  pci/config_space.cpp pci/dma_space.cpp pci/function.cpp pci/interrupts.cpp pci/memory_file.cpp)
target_link_libraries(pci-function PUBLIC spdlog::spdlog PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(pci-function PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The rest of the server, for tests too.
add_library(adapter OBJECT
  capture.cpp card.cpp engine.cpp lender.cpp loan.cpp log.cpp options.cpp preflight.cpp serve.cpp server.cpp
  server_control.cpp values.cpp
  control/client.cpp control/service.cpp keeper/channel.cpp keeper/keeper.cpp keeper/stand_in.cpp
  os/file.cpp os/ownership.cpp os/sandbox.cpp os/scheduler.cpp os/socket.cpp os/spool.cpp
  uplink/link.cpp uplink/stream_link.cpp uplink/tap_link.cpp uplink/uplinks.cpp
  vfio/connection.cpp vfio/endpoint.cpp vfio/setup.cpp)
target_link_libraries(adapter PUBLIC pci-function fabric firmware PkgConfig::adapter_needs)
set_target_properties(adapter PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# In Debian 12, the kernel's <linux/sched/types.h> clashes with the C library's <sched.h>.
set_source_files_properties(os/scheduler.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The data path is inlined at link time, Board::map above all. The rest would only slow the link.
set_target_properties(fabric PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
set_source_files_properties(card.cpp engine.cpp loan.cpp server.cpp PROPERTIES COMPILE_OPTIONS -flto)
target_link_options(adapter INTERFACE -flto=auto)
