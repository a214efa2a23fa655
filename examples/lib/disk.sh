# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Disks in RAM for the storage targets, and verified I/O for their initiators.

# Makes /dev/nullb0 and /dev/nullb1. Arguments are more parameters for null_blk.
make_disks() {
	modprobe null_blk nr_devices=2 gb=1 memory_backed=1 "$@"
	undo modprobe -r null_blk
}

# Writes blocks with checksums, and reads each one back. Arguments are fio's options and jobs.
verified_fio() {
	fio --thread --direct=1 --ioengine=libaio --iodepth=16 --rw=randwrite \
		--verify=crc32c --verify_fatal=1 --verify_state_save=0 --eta=never "$@"
}

# 32 MiB each way in blocks of 512 bytes to 1 MiB, from two jobs. More jobs may follow the disk.
verify_mixed_sizes() {
	disk=$1
	shift
	verified_fio --filename="$disk" --group_reporting \
		--name=small --bsrange=512-16k --size=4m \
		--name=large --bsrange=16k-1m --offset=4m --size=28m --iomem_align=512 "$@"
}
