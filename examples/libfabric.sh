#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# libfabric: fi_pingpong over verbs, on connected and on reliable datagram endpoints, with data checks.
#   scripts/lab run -- examples/libfabric.sh
. "$(dirname "$0")/lib/recipe.sh"

export FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=eth0

for endpoint in msg rdm; do
	for size in 64 262144; do
		[ "$LAB_INDEX" = 1 ] || echo "$endpoint endpoints"
		pair 47592 fi_pingpong -p verbs -e $endpoint -c -S $size -I 20
	done
done
