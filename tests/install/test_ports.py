# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds for what the lab does not run: the nearest to Ubuntu's kernels and compilers, and the newest rdma-core."""

import re
import subprocess

import pytest
from manual import shown
from nohca_lab import kernels
from nohca_lab.cache import CHECKOUT


def in_scratch_root(script, directory):
    """In a throwaway copy of the lab's root, with a copy of the sources as the working directory."""
    prologue = 'cd "$1"; mkdir nohca; tar -C "$2" -c --exclude=./build --exclude=./.git . | tar -xC nohca; cd nohca\n'
    result = subprocess.run([CHECKOUT / "scripts/lab", "exec", "--", "sh", "-ec", prologue + script, "sh", directory,
                             CHECKOUT], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_modules_cross_compile_for_arm64(handover):
    release = kernels.find("6.12").release.replace("amd64", "arm64")
    output = in_scratch_root(f"""
        dpkg --add-architecture arm64
        apt-get update -qq
        apt-get install -qq --no-install-recommends g++-aarch64-linux-gnu >/dev/null
        # Only unpacked: the package asks for kbuild's programs for arm64, and those of the host serve.
        apt-get download -qq linux-headers-{release}:arm64
        dpkg-deb --fsys-tarfile linux-headers-*.deb | tar -xC / ./usr/src
        export KDIR=/usr/src/linux-headers-{release} MAKEFLAGS=-j$(nproc)
        {shown("Kernels")[0]}
        readelf -h nohca.ko nohca_soft.ko
    """, handover)
    assert output.count("AArch64") == 2 and "warning:" not in output.lower(), output


# Ubuntu 22.04 builds its kernels with gcc 11 and 12, and 24.04 with 13. Each option needs a later gcc.
# Ubuntu also has UBSAN on, whose handlers Debian's kernels lack.
@pytest.mark.parametrize("kernel, gcc, option", [("6.1", 11, "CONFIG_INIT_STACK_ALL_ZERO"),
                                                 ("6.12", 13, "CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT")])
def test_modules_build_with_ubuntus_compilers(handover, kernel, gcc, option):
    output = in_scratch_root(f"""
        apt-get update -qq
        apt-get install -qq --no-install-recommends gcc-{gcc} g++-{max(gcc, 12)} >/dev/null
        make -j$(nproc) KDIR={kernels.find(kernel).headers} CC=gcc-{gcc} {option}= \\
            KCFLAGS=-fsanitize=bounds,shift,bool,enum KBUILD_MODPOST_WARN=1
        readelf -p .comment nohca.ko nohca_soft.ko
    """, handover)
    assert {*re.findall(r"GCC: .* (\d+)\.\d+\.\d+$", output, re.MULTILINE)} == {str(gcc), str(max(gcc, 12))}
    assert re.findall(r"warning: (?!the compiler differs).*", output) == []
    assert {*re.findall(r'"(\w+?)(?:_handle\w+)?" .* undefined', output)} == {"__ubsan"}


# What Linux gained between 5.10 and 5.15: ports as u32, QPs that ib_core allocates, and the like.
# Each is in the BTF of Ubuntu's 5.15.0-25, as the DepSurf dataset lists it, with the type that it has in 6.1.
IN_5_15 = """create_user_ah create_qp ib_qp reg_user_mr_dmabuf rereg_user_mr query_port get_port_immutable
    get_link_layer query_pkey device_group alloc_hw_port_stats get_hw_stats process_mad ethtool_sprintf""".split()


def test_all_that_linux_5_10_lacks_is_in_5_15(handover):
    """Debian has no 5.15. So against 5.10, each line that fails must be one that 5.15 is known to take."""
    output = in_scratch_root("""
        apt-get update -qq
        apt-get install -qq --no-install-recommends gcc-11 >/dev/null
        sed -n 's/^deb \\(.*\\) trixie main/deb \\1 bullseye main/p' /etc/apt/sources.list >old.list
        mv old.list /etc/apt/sources.list.d
        apt-get update -qq
        headers=$(apt-cache search -n '^linux-headers-5.10.0-[0-9]+-amd64' | sort -V | tail -n 1 | cut -d' ' -f1)
        apt-get download -qq $headers ${headers%amd64}common linux-kbuild-5.10
        for package in *.deb; do dpkg-deb --fsys-tarfile $package | tar -xC / --keep-directory-symlink; done
        make -k -j$(nproc) KDIR=/usr/src/$headers CC=gcc-11 KCFLAGS=-ftrack-macro-expansion=0 || true
        ls nohca-core.o nohca-firmware.o drivers/infiniband/sw/nohca/linux/transmit.o
    """, handover)
    lines = re.findall(r": (?:fatal error|error|warning): .*\n +\d+ \| (.*)", output)
    assert lines and [line for line in lines if not {*re.findall(r"\w+", line)} & {*IN_5_15}] == []
    assert "objtool" not in output


def test_provider_works_with_the_newest_rdma_core(handover):
    """Debian unstable's, or the tree that RDMA_CORE names."""
    in_scratch_root("""
        if [ -n "${RDMA_CORE-}" ]; then
            cp -r "$RDMA_CORE" ../source
        else
            sed -n 's/^deb-src \\(.*\\) trixie main/deb-src \\1 sid main/p' /etc/apt/sources.list >sid
            mv sid /etc/apt/sources.list
            apt-get update -qq
            apt-get source -qq --download-only --tar-only rdma-core
            mkdir ../source
            tar -xf rdma-core_*.orig.tar.?z -C ../source --strip-components=1
        fi
        cmake -S ../source -B ../core -G Ninja -DIN_PLACE=1 -DNO_MAN_PAGES=1 -DNO_PYVERBS=1
        ninja -C ../core rping ibv_rc_pingpong

        RDMA_CORE=../source scripts/rdma-core-headers ../private
        export CFLAGS="-isystem $1/core/include" CXXFLAGS="-isystem $1/core/include"
        cmake -B ../ours -G Ninja -DRDMA_CORE_PRIVATE="$1/private" -DNOHCA_INSTALL=ON \\
            -DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DCMAKE_SHARED_LINKER_FLAGS="-L$1/core/lib"
        ninja -C ../ours provider
        test ! -e ../ours/lib/libnohca-rdmav34.so
    """, handover)
    script = """
        export LD_LIBRARY_PATH=$PWD/core/lib RDMAV_DRIVERS=$PWD/ours/lib/libnohca PATH=$PWD/core/bin:$PATH
        pair() {
            if [ $LAB_INDEX = 1 ]; then $1 & sleep 10; lab-barrier; wait $!; else lab-barrier; $2; fi
        }
        pair 'rping -s -C 3' 'rping -c -a guest1 -C 3 -v'
        pair 'ibv_rc_pingpong -g 1 -e -N' 'ibv_rc_pingpong -g 1 -e -N guest1'
    """
    output = subprocess.check_output([CHECKOUT / "scripts/lab", "run", "--share", handover, "--", "sh", "-ec", script],
                                     text=True)
    assert output.count("ping data: rdma-ping-") == 3 and output.count("1000 iters") == 2
