#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Gloo: builds gloo/allreduce.cpp and runs it on four ranks, each of which uses every RDMA device.
#   nohca run --devices 2 -- examples/gloo.sh
# It needs g++ and libgloo-dev.
set -eu

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
g++ -O1 -o "$work/allreduce" "$(dirname "$0")/gloo/allreduce.cpp" -lgloo -libverbs
ranks=
for rank in 0 1 2 3; do
	"$work/allreduce" $rank 4 "$work" &
	ranks="$ranks $!"
done
for rank in $ranks; do
	wait "$rank"
done
