# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A disk in the kernel's SCSI target, and the search for it at the initiator.

lio=/sys/kernel/config/target

make_directory() {
	mkdir "$1"
	undo rmdir "$1"
}

# Offers /dev/nullb0 as LUN 0 of the portal group $1.
add_lun() {
	modprobe target_core_iblock
	store=$lio/core/iblock_0/disk
	make_directory ${store%/*}
	make_directory $store
	echo udev_path=/dev/nullb0 >$store/control
	echo 1 >$store/enable
	make_directory "$1/lun/lun_0"
	ln -s $store "$1/lun/lun_0/disk"
	undo rm "$1/lun/lun_0/disk"
}

# Sets $disk.
find_disk() {
	for disk in /sys/class/scsi_disk/*/device/block/*; do
		disk=/dev/${disk##*/}
		[ ! -b "$disk" ] || return 0
	done
	return 1
}
