#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# UCX: ucx_perftest over rc_verbs and ud_verbs, on the bare transports and through UCP.
#   scripts/lab run -- examples/ucx.sh
. "$(dirname "$0")/lib/recipe.sh"

# The modules for GPUs are large, and take long to load.
export UCX_MODULES=ib
# rxe does not tell UCX a datagram's IP version, which this check needs.
[ "$LAB_ADAPTER" != rxe ] || export UCX_UD_VERBS_ETH_DGID_CHECK=n
device=$(ls /sys/class/infiniband):1
undo rm -f /tmp/ucx-tests

# Debian's build expects to be started by mpirun unless its input is a terminal.
without_mpi() {
	ucx_perftest "$@" </dev/ptmx
}

# Runs the tests on standard input, one a line: a name, then options.
perftest() {
	cat >/tmp/ucx-tests
	pair 13337 without_mpi -b /tmp/ucx-tests -w 10 -f "$@"
}

perftest -d "$device" -x rc_verbs <<END
rc_am_lat -t am_lat -D short -s 8 -n 100
rc_am_bw -t am_bw -D bcopy -s 4096 -n 1000
rc_put_bw -t put_bw -D zcopy -s 65536 -n 200
rc_get -t get -D zcopy -s 65536 -n 100
rc_fadd -t fadd -s 8 -n 100
END
perftest -d "$device" -x ud_verbs <<END
ud_am_lat -t am_lat -D short -s 8 -n 100
ud_am_bw -t am_bw -D bcopy -s 2048 -n 1000
END
# UCP sets up an RC connection over UD.
for transports in rc_verbs,ud_verbs:aux ud_verbs; do
	export UCX_TLS=$transports
	perftest <<END
${transports%%,*}_tag_bw -t tag_bw -s 262144 -n 20
END
done
