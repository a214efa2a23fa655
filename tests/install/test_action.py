# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The script behind action.yml, on a clean machine that has an RDMA device of its own."""

import shutil
import subprocess

from nohca_lab import kernels, siw
from nohca_lab.cache import CHECKOUT

JOB = """
    export RUNNER_TEMP=/home/user/temp GITHUB_OUTPUT=/home/user/output GITHUB_PATH=/home/user/path
    export GITHUB_ENV=/home/user/env
    setup=/home/user/nohca/packaging/ci/setup
"""
STEPS = JOB + """
    $setup build run
    $setup start run
    PATH=$(cat $GITHUB_PATH):$PATH
    nohca run ibv_devices >seen
    grep nohca0 seen; test $(grep -c foreign seen) = 0

    for again in 1 2; do
        $setup build Kernel
        JOB_PID=$$ $setup start Kernel
    done
    test $(ulimit -l) = unlimited
    ibv_devices >seen
    grep nohca0 seen; grep foreign0 seen
    address=$(sed -n 's/^address=//p' $GITHUB_OUTPUT | tail -n 1)
    rping -s -a $address -C 3 &
    until rdma resource show cm_id | grep 'nohca0.*LISTEN'; do sleep 0.1; done
    rping -c -a $address -C 3 -v
    wait $!
    sudo nohca fault set loss 1%
    if $setup start kernel lost0; then exit 1; fi
"""


def test_both_modes(new_machine, handover):
    shutil.copytree(CHECKOUT, handover / "nohca", ignore=shutil.ignore_patterns("build", ".git"))
    # As if from the job's cache. tests/dist builds it from nothing.
    subprocess.run([CHECKOUT / "scripts/dist", "--output", handover / "nohca-built", "x86_64"], check=True)
    machine = new_machine("trixie")
    (release,) = machine.kernels()
    assert release == kernels.find("6.12").release, "siw is built for the lab's kernel; delete the lab's cache"
    shutil.copy(siw.module(kernels.find("6.12")), handover)
    keys = machine.run(f"""{JOB}
        mkdir temp; cp -r {handover}/nohca {handover}/siw.ko .; cp -r {handover}/nohca-built temp
        $setup key run; $setup key kernel; $setup key run
        echo >>nohca/firmware/device.cpp; $setup key run
        $setup build kernel >/dev/null
        grep ^key= $GITHUB_OUTPUT
    """).splitlines()[-4:]
    assert keys[0] == keys[2] and len({*keys}) == 3 and release in keys[1]
    assert "has to be 'run' or 'kernel'" in machine.run(f"{JOB}$setup build module", check=False)

    output = machine.boot(release, f"""
        ip link set lo up; ip link add eth0 up type dummy; ip address add 10.0.0.4/24 dev eth0
        modprobe -a ib_uverbs crc32c libcrc32c; insmod /home/user/siw.ko
        rdma link add foreign0 type siw netdev eth0
        cd /home/user
        setpriv --reuid user --regid user --init-groups bash -ex <<'END'\n{STEPS}\nEND
    """)
    assert output.count("ping data: rdma-ping-") == 3 and "the interface 'lost0' has no IPv4 address" in output
