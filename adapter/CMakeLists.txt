# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The `nohca` program, and the switch that it shares with the simulator.
add_library(fabric STATIC fabric/staged_port.cpp fabric/switch.cpp)
