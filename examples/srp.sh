#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# SCSI RDMA Protocol: verified I/O at mixed sizes, against the kernel's target.
#   scripts/lab run -- examples/srp.sh
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/scsi.sh"

target() {
	make_disks
	modprobe ib_srpt srpt_service_guid=1
	undo modprobe -r ib_srpt
	make_directory $lio/srpt
	echo 5555 >$lio/srpt/discovery_auth/rdma_cm_port
	port=$lio/srpt/$(cut -d : -f 5- /sys/class/infiniband/*/ports/1/gids/0)
	make_directory "$port"
	make_directory "$port/tpgt_1"
	add_lun "$port/tpgt_1"
	# Over rdma_cm, the target names a session after the address that was called.
	acl=$port/tpgt_1/acls/$server_address
	make_directory "$acl"
	make_directory "$acl/lun_0"
	ln -s "$port/tpgt_1/lun/lun_0" "$acl/lun_0/disk"
	undo rm "$acl/lun_0/disk"
	echo 1 >"$port/tpgt_1/enable"
}

initiator() {
	modprobe -a sd_mod ib_srp
	undo modprobe -r ib_srp
	for port in /sys/class/infiniband_srp/*; do
		echo "id_ext=1,ioc_guid=1,dest=$server_address:5555" >"$port/add_target"
	done
	await find_disk
	verify_mixed_sizes "$disk"
}

take_turns target initiator
