#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NFS 4.2 over RDMA: each side makes a tree and a large file, and the other checks their hashes.
#   scripts/lab run -- examples/nfs.sh
. "$(dirname "$0")/lib/recipe.sh"

exported=/run/nfs-export
mounted=/run/nfs-mount
scratch=/run/nfs-scratch

make_tmpfs() {
	mkdir "$1"
	undo rmdir "$1"
	mount -t tmpfs tmpfs "$1"
	undo umount "$1"
}

# 32 MiB in one file, and a tree whose files fit in a send, just miss it, or need many pages.
make_files() (
	mkdir "$1"
	cd "$1"
	head -c 32M /dev/urandom >large
	for size in 1 1000 4097 70001 1100003; do
		mkdir -p tree/$size/deeper
		head -c $((size * 6)) /dev/urandom | split -b $size - tree/$size/deeper/
	done
	sums=$(find large tree -type f -exec sha256sum {} +)
	echo "$sums" >sums
)

check_files() (
	cd "$1"
	sha256sum --check --quiet sums
	echo "intact: $(find large tree -type f | wc -l) files"
)

copy_files() {
	mkdir "$2"
	cp -r "$1/tree" "$1/sums" "$2"
	dd if="$1/large" of="$2/large" bs=4M "$3" status=none
}

server() {
	make_tmpfs $exported
	make_files $exported/from-server
	modprobe -a nfsd rpcrdma
	mount -t nfsd nfsd /proc/fs/nfsd
	undo umount /proc/fs/nfsd
	exportfs -o rw,fsid=0,insecure,no_root_squash,no_subtree_check 192.0.2.2:$exported
	undo exportfs -u 192.0.2.2:$exported
	rpc.mountd --foreground --no-udp --no-tcp &
	undo stop $!
	rpc.nfsd --no-nfs-version 3 --rdma=20049 --grace-time 10 4
	undo rpc.nfsd 0
	# No earlier client has anything to reclaim. A kernel that tracks no clients waits all the same.
	echo Y 2>/dev/null >/proc/fs/nfsd/v4_end_grace || true
}

client() {
	make_tmpfs $scratch
	make_files $scratch/from-client
	modprobe -a nfsv4 rpcrdma
	mkdir $mounted
	undo rmdir $mounted
	mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$server_address:/" $mounted
	undo umount $mounted
	grep " $mounted " /proc/mounts
	copy_files $scratch/from-client $mounted/from-client oflag=direct
	copy_files $mounted/from-server $scratch/from-server iflag=direct
	check_files $scratch/from-server
}

check_at_server() {
	check_files $exported/from-client
}

take_turns server client check_at_server
