#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics with a path on each of two rails: first one and then the other goes down, under verified I/O.
#   scripts/lab run --ports 2 -- examples/nvme-multipath.sh
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/nvme.sh"
require_two_rails

target() {
	make_disks
	start_target
	add_port 2 "$(address_of 1 1)"
	offer_disk 0
}

host() {
	for rail in 0 1; do
		server_address=$(address_of 1 $rail)
		connect disk0 --queue-size 32 --keep-alive-tmo 5 --reconnect-delay 1 --ctrl-loss-tmo -1
	done
	policy=/sys/block/${disk##*/}/device/iopolicy
	[ -e "$policy" ] || fail "needs a kernel with CONFIG_NVME_MULTIPATH"
	echo round-robin >"$policy"
	start_load
	for rail in 1 0; do
		path=$(grep -l "traddr=$(address_of 1 $rail)," /sys/class/nvme/*/address)
		state=${path%/*}/state
		nohca fault set link-down --device "$(device_on $rail)"
		await grep -q connecting "$state"
		await_reads "$disk"
		echo "rail $rail is down, and I/O goes on"
		nohca fault clear
		await grep -q live "$state"
		await_reads "$disk"
	done
	finish_load
}

take_turns target host
