# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The archive needs nothing of its machine but the C library: each other library is compiled in.
set(CMAKE_INSTALL_LIBDIR lib)
include_directories(SYSTEM ${RDMA_CORE_PRIVATE})

# Debian has these two only as shared libraries, but their headers hold all of the code.
function(header_only package)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake "")
  add_library(${package}::${package} INTERFACE IMPORTED)
  target_compile_definitions(${package}::${package} INTERFACE ${ARGN})
endfunction()
header_only(spdlog SPDLOG_FMT_EXTERNAL FMT_HEADER_ONLY)
header_only(tomlplusplus TOML_HEADER_ONLY=1)

# libpcap only writes files here, so its capturing from D-Bus stays out.
string(APPEND CMAKE_EXE_LINKER_FLAGS
       " -static-libstdc++ -Wl,--defsym=dbus_create=0,--defsym=dbus_findalldevs=0")
