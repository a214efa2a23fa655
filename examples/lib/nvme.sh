# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# An NVMe over Fabrics target with two subsystems, disk0 and disk1, and the host's side of it.

nvmet=/sys/kernel/config/nvmet
nqn=nqn.2014-08.org.example
transport=rdma

# Arguments are parameters for the transport's module.
start_target() {
	open_port "$@"
	export_disk 0 /dev/nullb0
	export_disk 1 /dev/nullb1
}

open_port() {
	modprobe "nvmet-$transport" "$@"
	undo modprobe -r "nvmet-$transport"
	add_port 1 "${server_address:?}"
}

# Makes port number $1, at the address $2. Sets $port.
add_port() {
	port=$nvmet/ports/$1
	mkdir "$port"
	undo rmdir "$port"
	echo "$transport" >"$port/addr_trtype"
	echo ipv4 >"$port/addr_adrfam"
	echo "$2" >"$port/addr_traddr"
	echo 4420 >"$port/addr_trsvcid"
}

# Makes the subsystem disk$1 of the device $2. Its identity is fixed, so that a host knows it again
# after the target's reboot.
export_disk() {
	subsystem=$nvmet/subsystems/$nqn:disk$1
	mkdir "$subsystem" "$subsystem/namespaces/1"
	undo rmdir "$subsystem/namespaces/1" "$subsystem"
	echo 1 >"$subsystem/attr_allow_any_host"
	echo "disk$1" >"$subsystem/attr_serial"
	echo "00000000-0000-4000-8000-00000000010$1" >"$subsystem/namespaces/1/device_uuid"
	echo "$2" >"$subsystem/namespaces/1/device_path"
	echo 1 >"$subsystem/namespaces/1/enable"
	offer_disk "$1"
}

# On the latest port.
offer_disk() {
	ln -s "$nvmet/subsystems/$nqn:disk$1" "$port/subsystems/"
	undo rm "$port/subsystems/$nqn:disk$1"
}

# Connects to the subsystem $1, with more options for nvme-cli. Sets $controller and $disk.
connect() {
	name=$nqn:$1
	shift
	modprobe "nvme-$transport"
	nvme connect --transport "$transport" --traddr "$server_address" --trsvcid 4420 --nqn "$name" "$@"
	undo nvme disconnect --nqn "$name"
	await find_disk "$name"
}

# With native multipath the disk belongs to the subsystem, and without it to the controller.
find_disk() {
	for controller in /sys/class/nvme/*; do
		[ -e "$controller" ] || continue
		read -r found <"$controller/subsysnqn"
		[ "$found" = "$1" ] || continue
		for link in /sys/class/nvme-subsystem/*/"${controller##*/}"; do
			for disk in "${link%/*}"/nvme*n1 "$controller"/nvme*n1; do
				disk=/dev/${disk##*/}
				[ ! -b "$disk" ] || return 0
			done
		done
	done
	return 1
}

reads_done() {
	read -r count _ <"/sys/block/${1##*/}/stat"
	echo "$count"
}

has_read_more_than() {
	[ "$(reads_done "$1")" -gt "$2" ]
}

# Waits until a disk has completed some more reads.
await_reads() {
	await has_read_more_than "$1" $(($(reads_done "$1") + 8))
}

# Verified I/O on $disk, with more options for fio, from now until finish_load.
start_load() {
	rm -f /tmp/load.stop
	verified_fio --filename="$disk" --name=load --bsrange=4k-128k --size=16m --verify_backlog=16 \
		--time_based --runtime=1d --aux-path=/tmp --output=/tmp/load.log --trigger-file=/tmp/load.stop "$@" &
	load=$!
	undo 'touch /tmp/load.stop; wait; rm -f /tmp/load.stop /tmp/load.log /tmp/local-load-0-verify.state'
	await_reads "$disk"
}

finish_load() {
	touch /tmp/load.stop
	wait "$load" || fail "fio failed: $(cat /tmp/load.log)"
	cat /tmp/load.log
}
