#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics: verified I/O at mixed sizes, on read, write and polled queues.
#   scripts/lab run -- examples/nvme-fio.sh [--srq]
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/nvme.sh"

case $* in
'') use_srq=0 ;;
--srq) use_srq=1 ;;
*) fail "the only option is --srq, for shared receive queues at the target" ;;
esac

target() {
	make_disks
	start_target use_srq=$use_srq
}

host() {
	connect disk0 --nr-write-queues "$(nproc)" --nr-poll-queues 1 --queue-size 32
	echo "I/O queues: $(($(cat "$controller/queue_count") - 1))"
	verify_mixed_sizes "$disk" --name=polled --ioengine=io_uring --hipri --bs=4k --offset=32m --size=256k
}

take_turns target host
