#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics: controller resets under verified I/O, none of which may fail.
#   scripts/lab run -- examples/nvme-reset.sh [RESETS]
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/nvme.sh"

resets=${1:-3}
require_count "$resets"

target() {
	make_disks
	start_target
}

host() {
	connect disk0 --queue-size 32
	start_load
	for reset in $(seq "$resets"); do
		nvme reset "/dev/${controller##*/}"
		await_reads "$disk"
		echo "after reset $reset: $(cat "$controller/state")"
	done
	finish_load
}

take_turns target host
