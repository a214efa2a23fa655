#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Turns a minimal Debian 13 into the lab's root. Runs inside it, once.
set -eu
export DEBIAN_FRONTEND=noninteractive INITRD=No

install_packages() {
	apt-get install -y -q --no-install-recommends "$@"
}

# The versioned package that a kernel metapackage of one suite stands for.
versioned() {
	apt-cache show "linux-$1-amd64/$2" | grep -m1 '^Depends:' | grep -o "linux-$1-[0-9][^ ,]*" | head -1
}

mirror=$(awk '$1 == "deb" { print $(NF - 2); exit }' /etc/apt/sources.list)
cat >/etc/apt/sources.list <<END
deb $mirror trixie main
deb-src $mirror trixie main
deb $mirror trixie-backports main
deb $mirror bookworm main
END
printf 'Package: *\nPin: release n=bookworm\nPin-Priority: 50\n' >/etc/apt/preferences.d/bookworm
printf 'force-unsafe-io\npath-exclude=/usr/share/locale/*\npath-exclude=/usr/share/man/*/*\n' \
	>/etc/dpkg/dpkg.cfg.d/lab
apt-get update -q

# QEMU has a vfio-user client since 10.1, and brings the backported libelf with it.
install_packages -t trixie-backports qemu-system-x86 libelf-dev libdw-dev libdebuginfod1t64 pahole linux-base
install_packages \
	g++ g++-12 make cmake ninja-build ccache pkg-config git \
	clang-format clang-tidy mypy flake8 python3-pytest shellcheck sparse spin gdb valgrind strace \
	clang libclang-rt-dev llvm kexec-tools iperf3 gnuplot-nox \
	libcli11-dev nlohmann-json3-dev libspdlog-dev libdeflate-dev libpcap-dev libseccomp-dev \
	libtomlplusplus-dev libgtest-dev libgmock-dev python3-scapy tshark tcpdump \
	libibverbs-dev librdmacm-dev ibverbs-utils ibverbs-providers rdmacm-utils perftest python3-pyverbs \
	iproute2 iputils-ping ethtool pciutils kmod dkms procps psmisc util-linux mount e2fsprogs jq less \
	nvme-cli fio nfs-kernel-server nfs-common open-iscsi targetcli-fb \
	ucx-utils libfabric-bin qperf openmpi-bin libopenmpi-dev \
	bc bison flex libssl-dev libnl-3-dev libnl-route-3-dev xz-utils zstd lz4 cpio rsync busybox-static

mkdir -p /usr/local/share/nohca-lab/kernels
for pair in 6.1=bookworm 6.12=trixie latest=trixie-backports; do
	image=$(versioned image "${pair#*=}")
	install_packages "$image" "$(versioned headers "${pair#*=}")"
	echo "${image#linux-image-}" >"/usr/local/share/nohca-lab/kernels/${pair%=*}"
done

# A provider is built against headers that rdma-core does not install.
work=$(mktemp -d)
cd "$work"
apt-get source -q --download-only --tar-only rdma-core
mkdir source
tar -xf rdma-core_*.orig.tar.* -C source --strip-components=1
cmake -S source -B build -G Ninja -DNO_MAN_PAGES=1 -DNO_PYVERBS=1
ninja -C build kern-abi
cp -rL build/include /usr/local/include/rdma-core-private
cd /
rm -r "$work"
apt-get clean
