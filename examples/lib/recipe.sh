# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What all recipes share: guest 1 serves, guest 2 calls, and both clean up after themselves.
set -eu

# shellcheck disable=SC2034
server_address=192.0.2.1
undo_list=

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# A recipe that can use more guests sets most_guests before it reads this file.
if [ "${LAB_GUESTS:-0}" -lt 2 ] || [ "$LAB_GUESTS" -gt "${most_guests:-2}" ]; then
	fail "needs two guests: scripts/lab run -- $0"
fi

require_two_rails() {
	[ "$LAB_PORTS" -ge 2 ] || fail "needs two rails: scripts/lab run --ports 2 -- $0"
}

# Of guest $1 on rail $2.
address_of() {
	getent ahostsv4 "guest$1-rail$2" | { read -r address _ && echo "$address"; }
}

# The RDMA device on rail $1.
device_on() {
	rdma link | sed -n "s|^link \(.*\)/1 .* netdev eth$1 *\$|\1|p"
}

# Notes a command for the end of the recipe. The last one noted runs first.
undo() {
	undo_list="$*
$undo_list"
}

unwind() {
	steps=$undo_list undo_list=
	eval "$steps"
}
trap 'set +e; unwind' EXIT

# Repeats a command until it succeeds, for two minutes or so.
await() {
	tries=0
	until "$@"; do
		[ $((tries += 1)) -lt 2400 ] || fail "gave up waiting for: $*"
		sleep 0.05
	done
}

is_listening() {
	grep -qs ":$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6
}

# For a server that is a background job: fails as soon as it has ended.
has_started() {
	is_listening "$2" && return
	kill -0 "$1" 2>/dev/null || fail "the server ended before it listened"
	return 1
}

# Stops a background job, whether or not it has ended by itself.
stop() {
	kill "$1" 2>/dev/null || true
	wait "$1" 2>/dev/null || true
}

require_count() {
	case $1 in
	'' | 0* | *[!0-9]*) fail "not a positive number: $1" ;;
	esac
}

# Runs the first function in the servers, then the second in guest 2, then any third in the servers.
take_turns() {
	if [ "$LAB_INDEX" != 2 ]; then
		"$1"
		lab-barrier
		lab-barrier
		"${3:-true}"
	else
		lab-barrier
		"$2"
		unwind
		lab-barrier
	fi
	unwind
}

# For programs that meet at a TCP port, and whose client is the server's command plus an address.
pair() {
	port=$1
	shift
	if [ "$LAB_INDEX" = 1 ]; then
		"$@" &
		undo stop $!
		await has_started $! "$port"
		lab-barrier
		wait $!
	else
		lab-barrier
		"$@" "$server_address"
	fi
}
