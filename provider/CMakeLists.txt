# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The libibverbs provider. It needs headers that rdma-core does not install: the lab's root has them.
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

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(provider SHARED uverbs.c ${sources})
set_target_properties(provider PROPERTIES OUTPUT_NAME nohca-rdmav${private_abi} LINKER_LANGUAGE C
                      C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
set_source_files_properties(uverbs.c PROPERTIES COMPILE_OPTIONS "-isystem;${RDMA_CORE_PRIVATE}")
# Indirect jumps are dear under emulation.
target_compile_options(provider PRIVATE -fno-jump-tables -fno-plt
                       "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
target_link_options(provider PRIVATE LINKER:-z,defs)
target_link_libraries(provider PRIVATE ibverbs)
