# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What an arm64 guest is made of. Nothing here runs arm64 code: packages are only unpacked."""

import subprocess
from pathlib import Path

from nohca_lab import builds, cache, kernels, linux_source

CROSS = ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]
PACKAGES = "busybox-static,bash,iproute2,kmod,util-linux,libstdc++6,libibverbs-dev,librdmacm-dev,rdmacm-utils"
USERLAND = f"""
    mmdebstrap --variant=extract --architectures=arm64 --include={PACKAGES} trixie root - </etc/apt/sources.list
    rm -rf root/usr/share/doc root/usr/share/locale root/var root/dev/*
"""
DEBIAN_KERNEL = """
    mkdir -p apt/partial
    apt="apt-get -qq -o APT::Architectures=arm64 -o APT::Architecture=arm64 -o Dir::State::Lists=$PWD/apt"
    apt="$apt -o Dir::Cache=$PWD/apt -o Dir::State::status=/dev/null"
    $apt update
    $apt download linux-headers-$1 linux-image-$1
    for package in *.deb; do dpkg-deb -x $package .; done
    # The rest of the headers, and kbuild's programs, are those of the host's kernel.
    ln -s /usr/lib/linux-kbuild-* usr/lib
    ln -s /usr/src/linux-headers-*-common usr/src
    ln -s usr/lib lib
    depmod -b . $1
    rm -r apt *.deb
"""
OWN_KERNEL = """
    export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- MAKEFLAGS=-j$(nproc)
    tar -xf "$1" --strip-components=1
    make KCONFIG_ALLCONFIG="$2" allnoconfig
    if grep ^CONFIG "$2" | grep -vxFf .config; then exit 1; fi
    make -s Image modules
    make INSTALL_MOD_PATH=$PWD/installed modules_install
    find . -name '*.[oa]' ! -path './scripts/*' -delete
    rm -r Documentation drivers/gpu sound
"""


def _cached(name, script, *arguments, inputs=()):
    def build(path):
        subprocess.run(["sh", "-ec", script, "sh", *arguments], cwd=path, check=True)

    return cache.entry(name, [script, *(inputs or arguments)], build)


def userland():
    return _cached("arm64-userland", USERLAND) / "root"


def kernel(pages):
    """Returns it, and the directory with its lib/modules."""
    if pages == "4K":
        release = kernels.find("6.12").release.replace("amd64", "arm64")
        top = _cached("arm64-debian-kernel", DEBIAN_KERNEL, release)
        image, headers = top / f"boot/vmlinuz-{release}", top / f"usr/src/linux-headers-{release}"
        return kernels.Kernel("arm64-4K", release, image, headers, None), top
    config = Path(__file__).with_name("64k.config")
    tree = _cached("arm64-kernel", OWN_KERNEL, linux_source.archive(), config, inputs=[config.read_text()])
    release = (tree / "include/config/kernel.release").read_text().strip()
    return kernels.Kernel("arm64-64K", release, tree / "arch/arm64/boot/Image", tree, None), tree / "installed"


def modules(kernel):
    return builds.modules(kernel, CROSS)
