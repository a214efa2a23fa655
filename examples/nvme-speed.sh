#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics: the speed of 4 KiB random and 1 MiB sequential reads, from a disk that does no work.
#   scripts/lab run -- examples/nvme-speed.sh [rdma|tcp [normal|json]]
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/nvme.sh"

transport=${1:-rdma} format=${2:-normal}
case $transport in
rdma | tcp) ;;
*) fail "the transport is rdma or tcp, not $transport" ;;
esac

target() {
	make_disks memory_backed=0
	start_target
}

host() {
	connect disk0
	fio --thread --filename="$disk" --direct=1 --ioengine=libaio --time_based --ramp_time=1 --runtime=4 \
		--eta=never --stonewall --output-format="$format" \
		--name=random --rw=randread --bs=4k --iodepth=32 \
		--name=sequential --rw=read --bs=1m --iodepth=8
}

take_turns target host
