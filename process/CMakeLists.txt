# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The process board: the library that `nohca run` preloads, and the hub, which is part of `nohca`.
file(GLOB common CONFIGURE_DEPENDS common/*.cpp)
file(GLOB_RECURSE hub_sources CONFIGURE_DEPENDS hub/*.cpp)
add_library(hub OBJECT ${common} ${hub_sources})
compile_by_directory(hub)
target_compile_options(hub PRIVATE -O1 -g1)
target_link_libraries(hub PUBLIC adapter)

file(GLOB own CONFIGURE_DEPENDS board/*.cpp verbs/*.cpp preload/*.cpp)
file(GLOB_RECURSE device CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/firmware/*.cpp
     ${CMAKE_SOURCE_DIR}/drivers/infiniband/hw/nohca/core/*.cpp)
add_library(preload SHARED ${common} ${own} ${device} ../adapter/os/file.cpp ../adapter/os/poller.cpp
            ../adapter/os/socket.cpp)
compile_by_directory(preload)
set_target_properties(preload PROPERTIES OUTPUT_NAME nohca-run CXX_VISIBILITY_PRESET hidden
                      VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(preload PRIVATE deflate)
# It comes into programs that have a libstdc++ of their own, or none. libgcc stays shared, since a
# thread that is cancelled unwinds through this library.
target_link_options(preload PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL
                    LINKER:--wrap=close,--wrap=socket,--wrap=epoll_create1,--wrap=memcpy,--wrap=memmove
                    LINKER:-z,defs LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
