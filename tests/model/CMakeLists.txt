# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Model checks of the two protocols that rest on fences, and of each kind of barrier on arm64. Each holds, and
# fails without either side's barrier.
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

foreach(use publishing reusing handshake link_sleep)
  add_test(NAME model.arm64.${use} COMMAND ${check} barriers -D${use})
  set_tests_properties(model.arm64.${use} PROPERTIES PASS_REGULAR_EXPRESSION "errors: 0"
                       FAIL_REGULAR_EXPRESSION "too small;not completed" LABELS slow)
  foreach(barrier 1 2)
    set(name model.arm64.${use}.needs_barrier_${barrier})
    add_test(NAME ${name} COMMAND ${check} barriers -D${use} -DWEAKEN=${barrier})
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "assertion violated" LABELS slow)
  endforeach()
endforeach()
