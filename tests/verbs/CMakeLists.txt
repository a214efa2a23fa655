# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# verbs-check, which runs inside guests. tests/guest/test_verbs*.py make a test of each check.
if(NOT TARGET provider)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp support/*.cpp)
add_executable(verbs-check ${sources})
target_compile_options(verbs-check PRIVATE -Og -g1)
compile_by_directory(verbs-check)
# Loading libstdc++ over 9p, under emulation, takes longer than most checks.
target_link_options(verbs-check PRIVATE -static-libstdc++ -static-libgcc)
target_link_libraries(verbs-check PRIVATE provider ibverbs rdmacm)
