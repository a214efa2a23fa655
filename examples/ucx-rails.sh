#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# UCX stripes large tagged messages over two rails. It fails unless each carries a third of the data.
#   scripts/lab run --ports 2 -- examples/ucx-rails.sh
. "$(dirname "$0")/lib/recipe.sh"
require_two_rails

messages=40 size=1048576
export UCX_MODULES=ib UCX_TLS=rc_verbs,ud_verbs:aux UCX_MAX_RNDV_RAILS=2

# The standard counter, which counts words.
bytes_sent_on() {
	echo $((4 * $(cat "/sys/class/infiniband/$(device_on "$1")/ports/1/counters/port_xmit_data")))
}

# Debian's build expects to be started by mpirun unless its input is a terminal.
without_mpi() {
	ucx_perftest "$@" </dev/ptmx
}

before0=$(bytes_sent_on 0) before1=$(bytes_sent_on 1)
pair 13337 without_mpi -t tag_bw -s $size -n $messages -w 2 -f
[ "$LAB_INDEX" = 2 ] || exit 0
for sent in $(($(bytes_sent_on 0) - before0)) $(($(bytes_sent_on 1) - before1)); do
	echo "a rail has carried $sent bytes"
	[ $sent -gt $((messages * size / 3)) ] || fail "that is too little"
done
