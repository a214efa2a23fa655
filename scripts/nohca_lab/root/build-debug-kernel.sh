#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Builds Linux 6.12 in the current directory from allnoconfig and ./wanted.config.
set -eu

sh "$(dirname "$0")/unpack-linux.sh" --strip-components=1

make KCONFIG_ALLCONFIG=wanted.config allnoconfig
if grep -vxFf .config wanted.config; then
	echo "Kconfig dropped the options above"
	exit 1
fi
make -j"$(nproc)" bzImage modules

find . \( -name '*.[oac]' -o -name '.*.cmd' -o -name '.tmp_*' -o -name '*.dts*' \) -type f \
	! -path './scripts/*' ! -path './tools/objtool/*' -delete
rm -r Documentation drivers/gpu sound
