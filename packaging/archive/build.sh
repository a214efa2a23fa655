#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Builds the archive and the wheel, on a system that prepare.sh has made. The sources must lie in /build/nohca,
# since their path ends up in messages.
#
# usage: build.sh x86_64|aarch64 OUTPUT-DIRECTORY
set -eu
cd /build/nohca
unset MAKEFLAGS CFLAGS CXXFLAGS CPPFLAGS LDFLAGS
export PKG_CONFIG_LIBDIR="/usr/lib/$1-linux-gnu/pkgconfig:/usr/share/pkgconfig"
cmake -B /build/objects -G Ninja -DNOHCA_ARCHIVE=ON -DRDMA_CORE_PRIVATE=/opt/rdma-core -DCMAKE_INSTALL_PREFIX=/build/tree \
	-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$1" \
	-DCMAKE_C_COMPILER="$1-linux-gnu-gcc" -DCMAKE_CXX_COMPILER="$1-linux-gnu-g++" \
	-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
ninja -C /build/objects -j "$(nproc)" archive
cmake --install /build/objects --component archive
# Symbols stay, for stack traces.
"$1-linux-gnu-strip" --strip-debug -D /build/tree/bin/nohca /build/tree/lib/nohca/*.so.1 /build/tree/lib/nohca/*-*.so \
	/build/tree/lib/nohca/*.a
python3 -B packaging/archive/pack.py /build/tree "$1" "$2"
