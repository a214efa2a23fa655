#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Turns a Debian 12 into what builds the archive for one machine. It changes the system, so use a throwaway one.
#
# usage: prepare.sh x86_64|aarch64
set -eu
export DEBIAN_FRONTEND=noninteractive
compiler=g++
case $1 in
x86_64) architecture=amd64 ;;
aarch64) architecture=arm64 ;;
esac
if [ "$1" != "$(uname -m)" ]; then
	dpkg --add-architecture "$architecture"
	compiler=crossbuild-essential-$architecture
fi
apt-get update -q
apt-get install -y -q --no-install-recommends "$compiler" gcc libc6-dev cmake make ninja-build ccache pkgconf python3 \
	libcli11-dev nlohmann-json3-dev libnl-3-dev libnl-route-3-dev "libdeflate-dev:$architecture" \
	"libpcap0.8-dev:$architecture" "libseccomp-dev:$architecture" libspdlog-dev libtomlplusplus-dev valgrind
# So that the linker takes the static ones.
for library in deflate pcap seccomp; do
	rm "/usr/lib/$1-linux-gnu/lib$library.so"
done

# The provider for any release is built with all the headers of rdma-core 56, which is Debian 13's.
mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | head -n 1)
echo "deb-src $mirror trixie main" >/etc/apt/sources.list.d/trixie.list
apt-get update -q
work=$(mktemp -d)
cd "$work"
apt-get source -q --download-only --tar-only rdma-core/trixie
tar -xf rdma-core_56.*.orig.tar.?z --strip-components=1
cmake -B build -G Ninja -DNO_MAN_PAGES=1 -DNO_PYVERBS=1
ninja -C build kern-abi
cp -rL build/include /opt/rdma-core
rm -rf /opt/rdma-core/valgrind
cp COPYING.BSD_MIT /opt/rdma-core
rm -r "$work"
apt-get clean
