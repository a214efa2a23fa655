# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# find_package(nohca) gives this:
#
#   nohca_add_test(NAME name [NO_CHECK] [DEVICES n] [FAULTS fault...] COMMAND program [argument...])
#
# It adds a test that runs on a fabric of its own, under the checker. The program may be a target.
find_program(NOHCA_PROGRAM nohca HINTS ${CMAKE_CURRENT_LIST_DIR}/../../../bin REQUIRED)

function(nohca_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test NO_CHECK "NAME;DEVICES" "FAULTS;COMMAND")
  if(NOT DEFINED test_NAME OR NOT DEFINED test_COMMAND OR DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "nohca_add_test takes NAME name [NO_CHECK] [DEVICES n] [FAULTS fault...] COMMAND program...")
  endif()
  # Not in the build directory, since the path of a socket has to be short.
  string(SHA256 unique "${CMAKE_CURRENT_BINARY_DIR}/${test_NAME}")
  string(SUBSTRING ${unique} 0 16 unique)
  set(options --fabric /tmp/nohca-ctest-${unique})
  if(NOT test_NO_CHECK)
    list(APPEND options --check)
  endif()
  if(DEFINED test_DEVICES)
    list(APPEND options --devices ${test_DEVICES})
  endif()
  foreach(fault IN LISTS test_FAULTS)
    list(APPEND options --fault ${fault})
  endforeach()
  list(GET test_COMMAND 0 program)
  if(TARGET "${program}")
    string(LENGTH "${program}" length)
    string(SUBSTRING "${test_COMMAND}" ${length} -1 arguments)
    set(test_COMMAND "$<TARGET_FILE:${program}>${arguments}")
  endif()
  add_test(NAME "${test_NAME}" COMMAND ${NOHCA_PROGRAM} run ${options} -- ${test_COMMAND})
endfunction()
