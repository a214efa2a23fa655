# shellcheck shell=sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What base.sh and tools.sh start with.
set -eu
export DEBIAN_FRONTEND=noninteractive INITRD=No

install_packages() {
	apt-get install -y -q --no-install-recommends "$@"
}

# Prints the packages of a suite's kernel, and notes its release under the lab's name for it.
kernel_packages() {
	for part in headers image; do
		package=$(apt-cache show "linux-$part-amd64/$2" | grep -m1 '^Depends:' |
			grep -o "linux-$part-[0-9][^ ,]*" | head -1)
		echo "$package"
	done
	mkdir -p /usr/local/share/nohca-lab/kernels
	echo "${package#linux-image-}" >"/usr/local/share/nohca-lab/kernels/$1"
}
