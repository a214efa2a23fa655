#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Says in one line why the modules cannot be built for a kernel, if they cannot.
#
# usage: check-kernel.sh KDIR [COMPILER...]
set -eu
kdir=$1
shift
config=$kdir/include/config/auto.conf
PATH=$PATH:/usr/sbin:/sbin

refuse() {
	echo "nohca: $*" >&2
	exit 1
}

has() {
	grep -q "^CONFIG_$1" "$config"
}

[ -e "$config" ] ||
	refuse "there are no kernel headers in $kdir: install that kernel's (on Debian, linux-headers-RELEASE)"
release=$(sed -n 's/^#define UTS_RELEASE "\(.*\)"/\1/p' "$kdir/include/generated/utsrelease.h")

has INFINIBAND_USER_ACCESS= ||
	refuse "Linux $release has no ib_uverbs: use a kernel with CONFIG_INFINIBAND_USER_ACCESS"

if has CC_IS_CLANG=; then
	refuse "Linux $release was built with clang, but nohca's C++ needs g++ with the kernel's own flags," \
		"and g++ has neither clang's nor kCFI: use a kernel that gcc built"
fi

# Such a stack has other structures and symbol versions than the kernel's headers describe.
if has INFINIBAND=m && in_tree=$(modinfo -k "$release" -F intree ib_core 2>/dev/null) && [ "$in_tree" != Y ]; then
	refuse "a vendor's OFED stack has replaced ib_core ($(modinfo -k "$release" -n ib_core))," \
		"and nohca works only with the kernel's own: remove that stack, or use nohca in a VM"
fi

if [ $# -gt 0 ] && ! echo '#include <expected>' | "$@" -x c++ -std=gnu++23 -E - >/dev/null 2>&1; then
	major=$("$@" -dumpversion 2>/dev/null | cut -d. -f1)
	case $* in *g++-12) major=12 ;; esac
	refuse "$* cannot compile C++: install g++${major:+-$major}"
fi
