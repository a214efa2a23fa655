#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Unpacks Debian's Linux 6.12 source in the current directory. The arguments go to tar.
set -eu

apt-get update -qq
apt-get download -qq linux-source-6.12
dpkg-deb --fsys-tarfile linux-source-6.12_*.deb | tar -xO ./usr/src/linux-source-6.12.tar.xz | tar -xJ "$@"
rm linux-source-6.12_*.deb
