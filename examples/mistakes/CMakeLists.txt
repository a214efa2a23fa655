# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each file but the helper is a program, mistake-NAME. The target `mistakes` builds them all.
add_library(mistake_helper OBJECT helper.cpp)
target_link_libraries(mistake_helper PUBLIC ibverbs)
# For stepping through them, and for a quick start: they use nothing of the C++ run time.
target_compile_options(mistake_helper PUBLIC -O0 -fno-exceptions)
target_link_options(mistake_helper PUBLIC LINKER:--as-needed)

add_custom_target(mistakes)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/helper.cpp$")
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(mistake-${name} ${source})
  target_link_libraries(mistake-${name} PRIVATE mistake_helper)
  add_dependencies(mistakes mistake-${name})
endforeach()
