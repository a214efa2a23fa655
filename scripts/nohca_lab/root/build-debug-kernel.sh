#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Builds Linux in the current directory, from the source archive $1, allnoconfig and ./wanted.config.
# After an interruption it goes on where it was.
set -eu
unset MAKEFLAGS

if [ ! -e .configured ]; then
	tar -xf "$1" --strip-components=1
	make KCONFIG_ALLCONFIG=wanted.config allnoconfig
	if grep -vxFf .config wanted.config; then
		echo "Kconfig dropped the options above"
		exit 1
	fi
	touch .configured
fi

# -O1 saves 30% of the time, and the checkers see no less. Modules built against this tree still get -O2.
# It rules out CONFIG_PARAVIRT, whose calls the kernel can patch only in the form that -O2 gives them.
if [ ! -e .built ]; then
	make -j"$(nproc)" KCFLAGS='-O1 -w --param=ggc-min-heapsize=524288' bzImage modules
	touch .built
fi

find . \( -name '*.[oac]' -o -name '.*.cmd' -o -name '.tmp_*' -o -name '*.dts*' \) -type f \
	! -path './scripts/*' ! -path './tools/objtool/*' -delete
rm -rf Documentation drivers/gpu sound
