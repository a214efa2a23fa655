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

file(GLOB sources CONFIGURE_DEPENDS *.cpp check/*.cpp)
add_library(provider SHARED commands.c uverbs.c ${sources})
# Programs that use nohcadv.h link to a name that outlasts the private ABI. libibverbs opens the other.
set_target_properties(provider PROPERTIES OUTPUT_NAME nohca SOVERSION 1 LINKER_LANGUAGE C
                      PLUGIN_NAME libnohca-rdmav${private_abi}.so
                      C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK libnohca.so.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libnohca-rdmav${private_abi}.so SYMBOLIC)
set_source_files_properties(commands.c uverbs.c PROPERTIES COMPILE_OPTIONS "-isystem;${RDMA_CORE_PRIVATE}")
# Indirect jumps are dear under emulation.
target_compile_options(provider PRIVATE -fno-jump-tables -fno-plt
                       "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
compile_by_directory(provider)
# The checker leaves handlers behind, so it stays loaded.
target_link_options(provider PRIVATE LINKER:-z,defs LINKER:-z,nodelete)
target_link_libraries(provider PRIVATE ibverbs)

# Defines NAME if the call compiles. Releases with one ABI number differ, so the number cannot tell.
include(CheckCSourceCompiles)
function(probe name call)
  set(CMAKE_REQUIRED_INCLUDES ${RDMA_CORE_PRIVATE})
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_c_source_compiles("#include <config.h>\n#include <infiniband/driver.h>\nint f(void) { return ${call}; }" ${name})
  if(${name})
    target_compile_definitions(provider PRIVATE ${name})
  endif()
endfunction()
probe(HAVE_FLUSH "IBV_WC_FLUSH")
probe(HAVE_CONTEXT_FDS "ibv_cmd_get_context(0, 0, 0, 0, 0, 0)")
probe(HAVE_CQ_PROVIDER_ATTR "ibv_cmd_create_cq_ex(0, 0, 0, 0, 0, 0, 0, 0, 0)")
probe(HAVE_QP_DRIVER_ATTRS "ibv_cmd_create_qp_ex2(0, 0, 0, 0, 0, 0, 0, 0)")
probe(HAVE_DMABUF_DRIVER_ATTRS "ibv_cmd_reg_dmabuf_mr(0, 0, 0, 0, 0, 0, 0, 0)")
