# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The libibverbs provider. It needs headers that rdma-core does not install: the lab's root has them,
# and scripts/rdma-core-headers makes them elsewhere.
find_path(RDMA_CORE_PRIVATE infiniband/driver.h PATH_SUFFIXES rdma-core-private
          DOC "The include directory of a configured rdma-core build")
if(NOT RDMA_CORE_PRIVATE)
  message(WARNING "No provider: set RDMA_CORE_PRIVATE, or build with 'scripts/lab build --user-space'")
  return()
endif()

file(STRINGS ${RDMA_CORE_PRIVATE}/config.h private_abi REGEX "define IBVERBS_PABI_VERSION")
string(REGEX MATCH "[0-9]+" private_abi "${private_abi}")

# It is loaded into every verbs program, so it brings no C++ run time. `-z defs` proves that.
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

# What all forms of the provider are compiled with. Indirect jumps are dear under emulation, and
# the assertions that Fedora turns on would need libstdc++.
add_library(provider-flags INTERFACE)
target_compile_options(provider-flags INTERFACE -fno-jump-tables -fno-plt -fvisibility=hidden
                       "$<$<COMPILE_LANGUAGE:C>:SHELL:-isystem ${RDMA_CORE_PRIVATE}>"
                       "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-Wp,-U_GLIBCXX_ASSERTIONS>")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp check/*.cpp)
add_library(provider-cxx OBJECT ${sources})
target_link_libraries(provider-cxx PRIVATE provider-flags)
compile_by_directory(provider-cxx)

# Makes NAME, which is libnohca.so.1, and NAME-static, from the C++ and these C files. Programs that use
# nohcadv.h link to that name, which outlasts the private ABI.
function(provider name folder)
  add_library(${name}-c OBJECT ${ARGN})
  target_link_libraries(${name}-c PRIVATE provider-flags)
  add_library(${name} SHARED $<TARGET_OBJECTS:${name}-c> $<TARGET_OBJECTS:provider-cxx>)
  add_library(${name}-static STATIC $<TARGET_OBJECTS:${name}-c> $<TARGET_OBJECTS:provider-cxx>)
  set_target_properties(${name} ${name}-static PROPERTIES OUTPUT_NAME nohca SOVERSION 1 LINKER_LANGUAGE C
                        LIBRARY_OUTPUT_DIRECTORY ${folder} ARCHIVE_OUTPUT_DIRECTORY ${folder})
  # The checker leaves handlers behind, so it stays loaded.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)
endfunction()

provider(provider ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} commands.c uverbs.c)
target_link_options(provider PRIVATE LINKER:-z,defs)
target_link_libraries(provider PRIVATE ibverbs)
# libibverbs opens this name.
set_target_properties(provider PROPERTIES PLUGIN_NAME libnohca-rdmav${private_abi}.so)
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK libnohca.so.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libnohca-rdmav${private_abi}.so SYMBOLIC)

# Defines NAME if the call compiles. Releases with one ABI number differ, so the number cannot tell.
include(CheckCSourceCompiles)
function(probe name call)
  set(CMAKE_REQUIRED_INCLUDES ${RDMA_CORE_PRIVATE})
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_c_source_compiles("#include <config.h>\n#include <infiniband/driver.h>\nint f(void) { return ${call}; }" ${name})
  if(${name})
    target_compile_definitions(provider-flags INTERFACE ${name})
  endif()
endfunction()
probe(HAVE_FLUSH "IBV_WC_FLUSH")
probe(HAVE_CONTEXT_FDS "ibv_cmd_get_context(0, 0, 0, 0, 0, 0)")
probe(HAVE_CQ_PROVIDER_ATTR "ibv_cmd_create_cq_ex(0, 0, 0, 0, 0, 0, 0, 0, 0)")
probe(HAVE_QP_DRIVER_ATTRS "ibv_cmd_create_qp_ex2(0, 0, 0, 0, 0, 0, 0, 0)")
probe(HAVE_DMABUF_DRIVER_ATTRS "ibv_cmd_reg_dmabuf_mr(0, 0, 0, 0, 0, 0, 0, 0)")

# The archive's provider, for any release. It takes the headers of rdma-core 56.
if(private_abi EQUAL 34 AND HAVE_FLUSH AND HAVE_DMABUF_DRIVER_ATTRS)
  set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/any)
  set(nothing ${CMAKE_CURRENT_BINARY_DIR}/nothing.c)
  file(CONFIGURE OUTPUT ${nothing} CONTENT "")
  provider(any-provider ${folder} any_release.c commands.c uverbs.c)
  target_compile_definitions(any-provider-c PRIVATE NOHCA_ANY_RELEASE _GNU_SOURCE)

  # Linked against an empty libibverbs, its symbols ask for no version, and so for no private ABI.
  add_library(empty-ibverbs SHARED ${nothing})
  set_target_properties(empty-ibverbs PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/empty)
  target_link_libraries(any-provider PRIVATE -Wl,--no-as-needed empty-ibverbs)
  set_target_properties(any-provider PROPERTIES SKIP_BUILD_RPATH ON)

  # A wheel cannot hold links, so each name that libibverbs may open is a library that needs the provider.
  foreach(abi 34 57 59 64 65)
    add_library(plugin-${abi} MODULE ${nothing})
    set_target_properties(plugin-${abi} PROPERTIES OUTPUT_NAME nohca-rdmav${abi} LIBRARY_OUTPUT_DIRECTORY ${folder}
                          INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
    target_link_libraries(plugin-${abi} PRIVATE -Wl,--no-as-needed any-provider)
    set_property(TARGET any-provider APPEND PROPERTY PLUGINS plugin-${abi})
  endforeach()
endif()
