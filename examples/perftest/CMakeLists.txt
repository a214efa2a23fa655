# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
add_library(perftest-listen-early MODULE listen-early.cpp)
set_target_properties(perftest-listen-early PROPERTIES PREFIX "")
target_link_options(perftest-listen-early PRIVATE LINKER:--as-needed)
