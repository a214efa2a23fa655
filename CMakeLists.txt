# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Everything that runs in user space. Kbuild builds the modules.
cmake_minimum_required(VERSION 3.25)
project(nohca VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

option(NOHCA_INSTALL "Build what gets installed, in place of the tests and examples")
option(NOHCA_ARCHIVE "Build what goes into the archive; packaging/archive/build.sh does that")
if(NOHCA_ARCHIVE)
  set(NOHCA_INSTALL ON)
  include(packaging/archive/dependencies.cmake)
endif()

# Designated initialisers leave reserved fields out on purpose: they become zero.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
include_directories(include ${CMAKE_SOURCE_DIR})

# Compiles a target's C++ as one unit for each directory, and the firmware as one, since reading the headers
# is most of a file's cost. So a unit's files cannot give one name to two things, even in anonymous namespaces.
function(compile_by_directory target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH directory)
    string(REGEX REPLACE "/firmware/[a-z]+$" /firmware directory ${directory})
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

if(NOHCA_INSTALL)
  set(patterns */CMakeLists.txt)
else()
  set(patterns */CMakeLists.txt examples/*/CMakeLists.txt tests/*/CMakeLists.txt)
  # Only here: a new warning of a user's compiler is no reason to refuse an installation.
  add_compile_options(-Werror)
  enable_testing()
endif()

file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR} ${patterns})
foreach(part ${parts})
  cmake_path(GET part PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()

if(NOHCA_ARCHIVE)
  include(packaging/archive/contents.cmake)
elseif(NOHCA_INSTALL)
  include(packaging/install.cmake)
endif()
