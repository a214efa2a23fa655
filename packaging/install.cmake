# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What is installed where. Each component is the Debian package of that name.
include(GNUInstallDirs)
set(staged ${CMAKE_BINARY_DIR}/staged)
file(MAKE_DIRECTORY ${staged}/man)

function(install_link target link component)
  cmake_path(GET link PARENT_PATH directory)
  file(MAKE_DIRECTORY ${staged}/links/${directory})
  file(CREATE_LINK ${target} ${staged}/links/${link} SYMBOLIC)
  install(FILES ${staged}/links/${link} DESTINATION ${directory} COMPONENT ${component})
endfunction()

# Files and directories of the checkout, at the same paths below the destination.
function(install_sources destination component)
  foreach(name ${ARGN})
    file(GLOB_RECURSE below RELATIVE ${CMAKE_SOURCE_DIR} ${name}/*)
    list(FILTER below EXCLUDE REGEX "__pycache__|/\\.[^/]*$|\\.(o|ko|mod|mod\\.c)$")
    if(NOT IS_DIRECTORY ${CMAKE_SOURCE_DIR}/${name})
      set(below ${name})
    endif()
    foreach(file ${below})
      cmake_path(GET file PARENT_PATH directory)
      file(READ ${file} start LIMIT 2 HEX)
      set(kind FILES)
      if(start STREQUAL 2321) # "#!"
        set(kind PROGRAMS)
      endif()
      cmake_path(APPEND destination "${directory}" OUTPUT_VARIABLE directory)
      install(${kind} ${file} DESTINATION ${directory} COMPONENT ${component})
    endforeach()
  endforeach()
endfunction()

# DKMS looks in /usr/src, whatever the prefix.
set(module_sources Kbuild drivers firmware include scripts/check-kernel.sh scripts/probe-kernel.sh)
install_sources(/usr/src/nohca-${PROJECT_VERSION} nohca-dkms dkms.conf ${module_sources})

install(TARGETS provider LIBRARY COMPONENT libnohca1 NAMELINK_COMPONENT libnohca-dev)
install(TARGETS provider-static DESTINATION ${CMAKE_INSTALL_LIBDIR}/nohca COMPONENT libnohca-dev)
install(PROGRAMS packaging/static-provider DESTINATION ${CMAKE_INSTALL_LIBDIR}/nohca COMPONENT libnohca-dev)
install(FILES include/infiniband/nohcadv.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/infiniband
        COMPONENT libnohca-dev)

set(plugins ${CMAKE_INSTALL_FULL_LIBDIR}/libibverbs)
get_target_property(plugin provider PLUGIN_NAME)
install_link(../libnohca.so.1 ${plugins}/${plugin} libnohca1)
file(WRITE ${staged}/nohca.driver "driver ${plugins}/libnohca\n")
install(FILES ${staged}/nohca.driver DESTINATION ${plugins} COMPONENT libnohca1)
# A link, since dpkg would keep a file in /etc after the provider has gone, and every verbs program would warn.
install_link(${plugins}/nohca.driver /etc/libibverbs.d/nohca.driver libnohca1)

install(TARGETS nohca COMPONENT nohca-tools)
install(TARGETS preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/nohca COMPONENT nohca-tools)
install_link(../libnohca.so.1 ${CMAKE_INSTALL_FULL_LIBDIR}/nohca/${plugin} nohca-tools)

# The lab builds nohca for its guests' kernel and libraries, so it brings the sources.
set(shared ${CMAKE_INSTALL_FULL_DATADIR}/nohca)
install_sources(${shared} nohca-tools ${module_sources} CMakeLists.txt adapter cli examples kunit process provider
                scripts/configs scripts/lab scripts/nohca_lab)
install_link(${shared}/scripts/lab ${CMAKE_INSTALL_BINDIR}/nohca-lab nohca-tools)
install(DIRECTORY Documentation/ DESTINATION ${CMAKE_INSTALL_DOCDIR}-tools COMPONENT nohca-tools)

configure_file(packaging/nohca.service.in ${staged}/nohca.service @ONLY)
install(FILES ${staged}/nohca.service DESTINATION lib/systemd/system COMPONENT nohca-tools)
install(FILES packaging/90-nohca.rules DESTINATION lib/udev/rules.d COMPONENT nohca-tools)

set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/completion.bash RENAME nohca DESTINATION ${completions} COMPONENT nohca-tools)
install_link(nohca ${completions}/nohca-lab nohca-tools)

function(manual_page name program)
  set(page ${staged}/man/${name}.1)
  set(ending ${CMAKE_SOURCE_DIR}/packaging/${name}.1.in)
  set(writer ${CMAKE_SOURCE_DIR}/scripts/manual-page)
  add_custom_command(OUTPUT ${page} DEPENDS ${program} ${ending} ${writer} VERBATIM
                     COMMAND ${writer} ${name} ${PROJECT_VERSION} ${program} ${ending} ${page})
  add_custom_target(${name}-page ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT nohca-tools)
endfunction()
manual_page(nohca $<TARGET_FILE:nohca>)
manual_page(nohca-lab ${CMAKE_SOURCE_DIR}/scripts/lab)
