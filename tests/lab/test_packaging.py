# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cheap checks of installing. tests/install has the others."""

import re
import subprocess

import pytest
from nohca_lab import builds, kernels
from nohca_lab.cache import CHECKOUT

KBUILD = 'make -j4 -C "$kdir" M="$PWD" modules'
# As after the installation of a kernel, which must succeed.
DKMS = 'dkms add . && dkms autoinstall -k "$release" && echo passed over && false'
VENDOR_CORE = r"""
    mkdir ../vendor "/lib/modules/$release/updates"
    printf '#include <linux/module.h>\nMODULE_LICENSE("GPL");\n' >../vendor/ib_core.c
    echo 'obj-m := ib_core.o' >../vendor/Kbuild
    make -C "$kdir" M=/opt/vendor modules >/dev/null 2>&1
    cp ../vendor/ib_core.ko "/lib/modules/$release/updates"
    depmod "$release" "/lib/modules/$release/updates/ib_core.ko"
"""
NO_UVERBS = 'sed -i /INFINIBAND_USER_ACCESS/d "$kdir/.config" "$kdir/include/config/auto.conf"'
CLANG = 'printf "CONFIG_CC_IS_CLANG=y\\nCONFIG_CFI_CLANG=y\\n" >>"$kdir/include/config/auto.conf"'


@pytest.mark.parametrize("damage, build, message", [
    ('rm "$kdir"', 'make KDIR="$kdir"', "there are no kernel headers in /lib/modules/"),
    ("rm /usr/libexec/gcc/*/14/cc1plus", KBUILD, "cannot compile C++: install g++-14"),
    (NO_UVERBS, KBUILD, "has no ib_uverbs"),
    (NO_UVERBS, DKMS, "has no ib_uverbs"),
    (VENDOR_CORE, KBUILD, "OFED stack has replaced ib_core"),
    (CLANG, 'make KDIR="$kdir"', "was built with clang"),
], ids=["headers", "g++", "ib_uverbs", "ib_uverbs-dkms", "ofed", "clang"])
def test_an_unfit_kernel_gets_one_message(damage, build, message):
    script = f"""
        release=$1 kdir=/lib/modules/$1/build
        mkdir /opt/nohca; cd "$2"
        cp -r Makefile Kbuild dkms.conf drivers firmware include scripts /opt/nohca; cd /opt/nohca
        {damage}
        unset MAKEFLAGS
        {build}
    """
    throwaway_root = [CHECKOUT / "scripts/lab", "exec", "--", "sh", "-ec", script, "sh"]
    result = subprocess.run([*throwaway_root, kernels.find("6.12").release, CHECKOUT], capture_output=True, text=True)
    messages = [line for line in result.stderr.splitlines() if line.startswith("nohca: ")]
    assert result.returncode != 0 and len(messages) == 1 and message in messages[0], result.stderr
    assert "error:" not in result.stderr and " CC " not in result.stdout
    assert ("passed over" in result.stdout) == (build == DKMS)


@pytest.mark.quick
def test_the_abi_has_one_layout_at_32_and_64_bits(tmp_path):
    header = CHECKOUT / "include/uapi/rdma/nohca-abi.h"
    names = re.findall(r"^struct (\w+) \{", header.read_text(), re.MULTILINE)
    # Behind a byte, a structure shows its alignment too.
    source = "".join(f"struct holds_{name} {{ char byte; struct {name} it; }} {name};\n" for name in names)

    def layout(bits):
        subprocess.run(["gcc", f"-m{bits}", "-g", "-c", "-I/usr/include/x86_64-linux-gnu", "-include", header,
                        "-x", "c", "-o", tmp_path / "abi.o", "-"], input=source, text=True, check=True)
        questions = [f"-ex=ptype/o struct holds_{name}" for name in names]
        return subprocess.check_output(["gdb", "-nx", "-batch", *questions, tmp_path / "abi.o"], text=True)

    assert layout(32) == layout(64)
    assert layout(64).count("type = struct holds_") == len(names) > 0


@pytest.mark.quick
def test_the_version_is_the_same_everywhere():
    places = {"CMakeLists.txt": r"nohca VERSION (\S+)", "dkms.conf": 'VERSION="(.*)"', "debian/changelog": r"\((.*)\)",
              "packaging/nohca.spec": r"Version: +(\S+)"}
    assert len({re.search(pattern, (CHECKOUT / name).read_text())[1] for name, pattern in places.items()}) == 1


@pytest.mark.quick
@pytest.mark.parametrize("line, offered", [
    ("nohca se", "serve"),
    ("nohca fault ", "set list clear"),
    ("nohca fault set loss --se", "--seed"),
    ("nohca why --d", "--device"),
    ("nohca serve ", ""),
    ("lab at", "attach"),
    ("lab run --gu", "--guests"),
    ("lab run --adapter r", "rxe"),
    ("lab run -- --gu", ""),
])
def test_completion(line, offered):
    builds.user_space(["nohca"])
    script = """
        . packaging/completion.bash
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _nohca "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}"
    """
    program, *words = line.split(" ")
    path = {"nohca": builds.SERVER, "lab": CHECKOUT / "scripts/lab"}[program]
    output = subprocess.check_output(["bash", "-c", script, "bash", path, *words], cwd=CHECKOUT, text=True)
    assert output.strip() == offered
