# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What is in the archive.
if(NOT TARGET any-provider)
  message(FATAL_ERROR "The archive needs the headers of rdma-core 56: build it with 'make dist'")
endif()
foreach(target nohca preload)
  target_sources(${target} PRIVATE packaging/archive/older_glibc.c)
  target_link_options(${target} PRIVATE LINKER:--wrap=arc4random)
endforeach()
get_target_property(plugins any-provider PLUGINS)
set(libraries preload any-provider any-provider-static ${plugins})
add_custom_target(archive DEPENDS nohca ${libraries})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME archive)
install(TARGETS nohca)
install(TARGETS ${libraries} LIBRARY DESTINATION lib/nohca NAMELINK_SKIP ARCHIVE DESTINATION lib/nohca)
install(PROGRAMS packaging/static-provider DESTINATION lib/nohca)
# For -lnohca. A wheel cannot hold a link.
file(WRITE ${CMAKE_BINARY_DIR}/libnohca.so "INPUT(libnohca.so.1)\n")
install(FILES ${CMAKE_BINARY_DIR}/libnohca.so DESTINATION lib/nohca)
install(FILES include/infiniband/nohcadv.h DESTINATION include/infiniband)
install(FILES packaging/archive/nohca-config.cmake DESTINATION lib/cmake/nohca)
install(FILES packaging/completion.bash RENAME nohca DESTINATION share/bash-completion/completions)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/nohca)
install(DIRECTORY Documentation DESTINATION share/doc/nohca)

set(licences share/doc/nohca/licences)
install(FILES debian/copyright RENAME nohca DESTINATION ${licences})
install(FILES ${RDMA_CORE_PRIVATE}/COPYING.BSD_MIT RENAME rdma-core DESTINATION ${licences})
foreach(package gcc-12-base libcli11-dev libdeflate0 libfmt-dev libpcap0.8 libseccomp2 libspdlog-dev libtomlplusplus-dev
        nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package} DESTINATION ${licences})
endforeach()
