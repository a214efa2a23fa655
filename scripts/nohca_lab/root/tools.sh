# shellcheck shell=sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The layer over the small root: the other kernels, the programs that use RDMA, debuggers and linters.

sed -n 's/^deb \(.*\) trixie main$/deb \1 bookworm main/p' /etc/apt/sources.list >/etc/apt/sources.list.d/bookworm.list
printf 'Package: *\nPin: release n=bookworm\nPin-Priority: 50\n' >/etc/apt/preferences.d/bookworm
apt-get update -q

install_packages -t trixie-backports libelf-dev libdw-dev libdebuginfod1t64
# shellcheck disable=SC2046
install_packages $(kernel_packages 6.1 bookworm) $(kernel_packages latest trixie-backports) \
	g++-12 git clang-format clang-tidy-22 mypy flake8 python3-pytest shellcheck sparse spin gdb valgrind strace \
	clang libclang-rt-dev libclang-rt-22-dev llvm kexec-tools iperf3 gnuplot-nox \
	python3-scapy tshark tcpdump python3-pyverbs iputils-ping ethtool pciutils psmisc e2fsprogs jq less \
	nvme-cli fio nfs-kernel-server nfs-common open-iscsi targetcli-fb \
	ucx-utils libfabric-bin qperf openmpi-bin libopenmpi-dev \
	bc bison flex libssl-dev zstd lz4 rsync
# Afterwards, or it would look for modules to build for each of those kernels.
install_packages dkms
apt-get clean
