# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Model checks of the two protocols that rest on fences. Each holds, and fails without either fence.
set(check ${CMAKE_CURRENT_SOURCE_DIR}/check.sh)

foreach(model doorbell arming)
  add_test(NAME model.${model} COMMAND ${check} ${model})
  set_tests_properties(model.${model} PROPERTIES PASS_REGULAR_EXPRESSION "errors: 0"
                       FAIL_REGULAR_EXPRESSION "too small;not completed")
  foreach(side HOST ADAPTER)
    string(TOLOWER model.${model}.needs_${side}_fence name)
    add_test(NAME ${name} COMMAND ${check} ${model} -DUNFENCED=${side})
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "assertion violated")
  endforeach()
endforeach()
