#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Open MPI over UCX: builds mpi/exchange.cpp and runs it on four ranks, in up to four guests.
#   scripts/lab run [--guests 4 --ports 2] -- examples/mpi.sh
most_guests=4
. "$(dirname "$0")/lib/recipe.sh"

sources=$(realpath "$(dirname "$0")/mpi")
PATH=$PATH:$sources # both mpirun and its daemon look for remote-shell
undo rm -f /tmp/exchange
mpicxx -O1 -o /tmp/exchange "$sources/exchange.cpp"

# Takes the place of sshd, for the one command by which mpirun starts its daemon here.
helper() {
	busybox nc -l -p 5140 </dev/null | sh &
	undo wait $!
	await has_started $! 5140
}

# Debian turns UCX off, and Open MPI takes it only for adapters that it knows: insist on it.
# Without shared memory in UCX_TLS, ranks of one guest also talk through the adapter.
launcher() {
	hosts=$(seq --separator=, --format="guest%g:$(((LAB_GUESTS + 3) / LAB_GUESTS))" "$LAB_GUESTS")
	mpirun --allow-run-as-root --prtemca plm_ssh_agent remote-shell --prtemca plm_ssh_no_tree_spawn 1 \
		--host "$hosts" -n 4 --map-by node --bind-to none --mca mpi_yield_when_idle 1 \
		--mca pml ucx --mca osc ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \
		-x UCX_TLS=rc_verbs,ud_verbs,self -x UCX_MODULES=ib /tmp/exchange
}

take_turns helper launcher
