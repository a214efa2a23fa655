#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# qperf: sends, reads, writes and checked atomics. On RoCE it connects only by rdma_cm, so only RC.
#   scripts/lab run -- examples/qperf.sh
. "$(dirname "$0")/lib/recipe.sh"

server() {
	undo rm -f /tmp/listen-early.so
	cc -shared -fPIC -o /tmp/listen-early.so "$(dirname "$0")/qperf/listen-early.cpp"
	LD_PRELOAD=/tmp/listen-early.so qperf &
	undo stop $!
	await has_started $! 19765
}

client() {
	qperf "$server_address" --use_cm 1 --time 1 --verbose_stat \
		rc_lat rc_bw rc_rdma_read_bw rc_rdma_write_bw ver_rc_fetch_add ver_rc_compare_swap
}

take_turns server client
