#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics: a controller comes and goes under reads, while another carries verified I/O.
#   scripts/lab run -- examples/nvme-reconnect.sh [CYCLES]
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/nvme.sh"

cycles=${1:-200}
require_count "$cycles"

target() {
	make_disks
	start_target
}

is_being_read() {
	read -r _ position </proc/$$/fdinfo/3
	[ "$position" -gt 0 ]
}

# Through the kernel's own interface: starting nvme-cli would take longer than connecting.
cycle() {
	echo "transport=rdma,traddr=$server_address,trsvcid=4420,nqn=$nqn:disk1,queue_size=16" >/dev/nvme-fabrics
	await find_disk "$nqn:disk1"
	# The reader ends with an error when its disk goes.
	exec 3<"$disk"
	dd iflag=direct bs=64k <&3 >/dev/null 2>&1 &
	reader=$!
	await is_being_read
	exec 3<&-
	echo 1 >"$controller/delete_controller"
	wait $reader || true
}

host() {
	connect disk0
	start_load --iodepth=4 --rate_iops=50
	undo nvme disconnect --nqn "$nqn:disk1"
	finished=0
	while [ $finished -lt "$cycles" ]; do
		cycle
		finished=$((finished + 1))
	done
	finish_load
	echo "cycles: $finished"
}

take_turns target host
