# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab and the PCI adapter under KVM, which runs nested in a guest: QEMU's emulated CPU has SVM."""

import subprocess

import pytest
from nohca_lab import builds, kernels
from nohca_lab.cache import CACHE, CACHE_HOME, CHECKOUT

INNER = """
    echo "$(nproc) CPUs, $(dmesg | grep -o 'Hypervisor detected: .*')"
    for waiting in '' --events; do
        ibv_rc_pingpong -g 1 -n 200 -c $waiting >/dev/null &
        until ss -Hltn | grep -q 18515; do sleep 1; done
        ibv_rc_pingpong -g 1 -n 200 -c $waiting localhost
        wait $!
    done
    verbs-check events_on_vector vector=0 events=100
    verbs-check events_on_vector vector=1 events=100
"""
# No option asks for KVM.
OUTER = 'modprobe kvm_amd; exec scripts/lab run --guests 1 --cpus 2 --timeout 600 -- sh -ec "$1"'


@pytest.mark.full
@pytest.mark.group(kernels=["6.12"])
def test_the_lab_takes_kvm_where_there_is_one():
    # Or the inner lab would build them, under emulation.
    builds.user_space(["nohca", "preload", "provider", "verbs-check"])
    builds.modules(kernels.find("6.12"))
    # With two CPUs, the emulator has given the outer kernel an interrupt while it had them disabled.
    options = ["--guests=1", "--cpus=1", "--memory=6G", "--adapter=rxe", "--accel=tcg", "--timeout=1500",
               f"--share={CHECKOUT}", f"--share={CACHE}", f"--env=XDG_CACHE_HOME={CACHE_HOME}"]
    output = subprocess.check_output([CHECKOUT / "scripts/lab", "run", *options, "--", "sh", "-ec", OUTER, "sh", INNER],
                                     text=True)
    assert "2 CPUs, Hypervisor detected: KVM" in output
    assert output.count("200 iters") == 2 and output.count(" passed\n") == 2
