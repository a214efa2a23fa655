#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# An active-backup bond of two rails fails over and back under rping, which checks its data.
#   scripts/lab run --adapter soft --ports 2 -- examples/bond.sh
# The kernel board sits on the bond, so one connection lives through it all. PCI adapters are two
# cards: the bond's GID moves to the other card, and rping connects again.
. "$(dirname "$0")/lib/recipe.sh"
require_two_rails

# That of 192.0.2.2.
has_gid() {
	grep -qs 'ffff:c000:0202$' /sys/class/infiniband/"$1"/ports/1/gids/?
}

make_bond() {
	undo lab-setup-adapter
	modprobe bonding max_bonds=0
	ip link add bond0 mtu 9000 type bond mode active-backup miimon 100
	for rail in 0 1; do
		[ "$LAB_ADAPTER" = pci ] || rdma link delete "$(device_on $rail)"
		ip address flush dev eth$rail
		ip link set eth$rail down
		ip link set eth$rail master bond0
	done
	undo ip link delete bond0
	ip link set bond0 up
	ip address add 192.0.2.2/24 dev bond0
	[ "$LAB_ADAPTER" = pci ] || rdma link add bonded type nohca netdev bond0
}

is_active() {
	[ "$(cat /sys/class/net/bond0/bonding/active_slave)" = "$1" ]
}

has_pinged_more_than() {
	kill -0 "$rping" || fail "rping has ended: $(tail -n 3 /tmp/rping.log)"
	[ "$(grep -c 'ping data' /tmp/rping.log)" -gt "$1" ]
}

pings_go_on() {
	if [ "$LAB_ADAPTER" = pci ]; then
		await has_gid "$(device_on "$1")"
		rping -c -a "$server_address" -V -C 20
	else
		await has_pinged_more_than $(($(grep -c 'ping data' /tmp/rping.log) + 100))
	fi
	echo "rping goes through eth$1"
}

is_listening_by_rdma() {
	rdma resource show cm_id | grep -q LISTEN
}

server() {
	rping -s -P &
	undo stop $!
	await is_listening_by_rdma
}

client() {
	make_bond
	if [ "$LAB_ADAPTER" != pci ]; then
		: >/tmp/rping.log
		stdbuf -oL rping -c -a "$server_address" -V -v >/tmp/rping.log 2>&1 &
		rping=$!
		undo "stop $rping; rm /tmp/rping.log"
	fi
	await is_active eth0
	pings_go_on 0
	for rail in 1 0; do
		ip link set eth$((1 - rail)) down
		await is_active eth$rail
		pings_go_on $rail
		ip link set eth$((1 - rail)) up
	done
}

take_turns server client
