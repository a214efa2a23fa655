# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The `nohca` program: its commands, of which `serve` runs the server in adapter/.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(nohca ${sources})
# These only wait for sockets, so they are compiled for a quick build.
target_compile_options(nohca PRIVATE -Og -g1)
compile_by_directory(nohca)
set(run_libraries ../lib)
if(NOHCA_INSTALL)
  include(GNUInstallDirs)
  file(RELATIVE_PATH run_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/nohca)
endif()
target_compile_definitions(nohca PRIVATE NOHCA_VERSION="${PROJECT_VERSION}"
  NOHCA_RUN_LIBRARIES="${run_libraries}" NOHCA_RUN_LIBRARY="libnohca-run.so")
target_link_libraries(nohca PRIVATE
  hub adapter CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
install(TARGETS nohca)
