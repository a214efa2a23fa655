#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# iSCSI over RDMA: verified I/O at mixed sizes, against the kernel's target.
#   scripts/lab run -- examples/iser.sh
. "$(dirname "$0")/lib/recipe.sh"
. "$(dirname "$0")/lib/disk.sh"
. "$(dirname "$0")/lib/scsi.sh"

iqn=iqn.2014-08.org.example

target() {
	make_disks
	modprobe ib_isert
	undo modprobe -r ib_isert
	group=$lio/iscsi/$iqn:disk/tpgt_1
	make_directory $lio/iscsi
	make_directory ${group%/*}
	make_directory $group
	add_lun $group
	echo 0 >$group/attrib/authentication
	echo 0 >$group/attrib/demo_mode_write_protect
	echo 1 >$group/attrib/generate_node_acls
	make_directory "$group/np/$server_address:3260"
	echo 1 >"$group/np/$server_address:3260/iser"
	echo 1 >$group/enable
	undo "echo 0 >$group/enable"
}

node() {
	iscsiadm --mode node --targetname $iqn:disk --portal "$server_address" --interface iser "$@"
}

initiator() {
	modprobe -a sd_mod ib_iser
	undo modprobe -r ib_iser
	echo "InitiatorName=$iqn:guest2" >/run/initiator-name
	undo rm /run/initiator-name
	mkdir -p /run/lock
	# On its way out it signals its whole process group.
	setsid iscsid --foreground --initiatorname /run/initiator-name &
	undo stop $!
	node --op new
	undo node --op delete
	node --login
	undo node --logout
	await find_disk
	verify_mixed_sizes "$disk"
}

take_turns target initiator
