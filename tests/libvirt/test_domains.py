# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Two libvirt domains, defined as the manual says. The lab's root needs libvirt's packages for this."""

import ctypes
import os
import shutil
import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from hosting import PATIENCE, eventually, run, running, serving, shown
from nohca_lab import builds, initramfs, kernels, qemu, sandbox
from nohca_lab.cache import CHECKOUT
from nohca_lab.guest import Guest
from nohca_lab.options import Options
from nohca_lab.topology import Topology

WORK = Path("/run/domains")
CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWNET = 0x20000, 0x8000000, 0x40000000
# libvirtd is to see none of the host's devices and cgroups.
ISOLATE = f"""
    mkdir -p {WORK}/dev {WORK}/root {WORK}/share0 /run/nohca
    mount -t tmpfs -o mode=755 none {WORK}/dev
    cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom {WORK}/dev
    mount --make-rprivate /
    umount --lazy /dev /sys
    mount --move {WORK}/dev /dev
    mkdir /dev/pts /dev/shm
    mount -t devpts none /dev/pts
    mount -t sysfs -o ro none /sys
    mount --bind {sandbox.PRISTINE_ROOT} {WORK}/root
    mount --bind . {WORK}/share0
    printf 'security_driver = "none"\\ncgroup_controllers = []\\nstdio_handler = "file"\\n' >/etc/libvirt/qemu.conf
"""
DOMAIN = """<domain type='qemu'>
  <name>vm{index}</name>
  <memory unit='GiB'>1</memory>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>{work}/kernel</kernel>
    <initrd>{work}/initramfs.cpio</initrd>
    <cmdline>{cmdline}</cmdline>
  </os>
  <features><acpi/></features>
  <cpu mode='maximum'/>
  <devices>
    <filesystem accessmode='squash' multidevs='remap'><source dir='{work}/root'/><target dir='root'/><readonly/>
    </filesystem>
    <filesystem accessmode='squash'><source dir='{work}/share0'/><target dir='share0'/><readonly/></filesystem>
    <serial type='file'><source path='{work}/console{index}'/></serial>
    <channel type='unix'><source mode='connect' path='{work}/agent{index}'/><target type='virtio' name='agent'/>
    </channel>
    <channel type='null'><target type='virtio' name='barrier'/></channel>
  </devices>
  {adapter}
</domain>"""


@pytest.fixture
def host():
    """libvirtd, and what guests boot from."""
    assert shutil.which("libvirtd"), "run this with: make test-libvirt"
    kernel = kernels.find(Options.kernel)
    builds.user_space(["nohca", "provider"])
    modules = builds.modules(kernel)
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) == 0
    run(ISOLATE, cwd=CHECKOUT)
    initramfs.build(Options(), Topology(Options()), kernel, modules, WORK)
    shutil.copy(kernel.image, WORK / "kernel")
    with running("libvirtd"), ExitStack() as cleanup:
        eventually(Path("/run/libvirt/libvirt-sock").exists)
        yield cleanup


def start_domain(index, cleanup):
    adapter = run(shown("serve.md", "qemu-args --libvirt").replace("vm1", f"vm{index}"))
    in_the_lab = qemu.machine(Options(accel="tcg"), Topology(Options()), kernels.find(Options.kernel), WORK, index)
    cmdline = in_the_lab[in_the_lab.index("-append") + 1]
    (WORK / "domain.xml").write_text(DOMAIN.format(index=index, work=WORK, cmdline=escape(cmdline), adapter=adapter))
    with socket.create_server(str(WORK / f"agent{index}"), family=socket.AF_UNIX) as listener:
        os.chmod(WORK / f"agent{index}", 0o666)
        run(f"virsh define --validate {WORK}/domain.xml; virsh start vm{index}")
        cleanup.callback(run, f"virsh destroy vm{index}")
        agent = cleanup.enter_context(listener.accept()[0])
    guest = Guest(index, WORK / f"console{index}", threading.Condition())
    guest.connect(agent)
    return guest


def in_both(guests, *scripts):
    jobs = [guest.start(["timeout", str(PATIENCE), "sh", "-ec", script]) for guest, script in zip(guests, scripts)]
    eventually(lambda: all(job.status is not None for job in jobs))
    assert [job.status for job in jobs] == [0, 0], [job.stderr for job in jobs]
    return jobs


def rping(guests):
    in_both(guests, "lab-setup-adapter", "lab-setup-adapter")
    options = "-a 192.0.2.1 -C 3 -V"
    _, client = in_both(guests, f"rping -s {options}", f"until rping -c -v {options}; do sleep 1; done")
    assert client.stdout.count("ping data: rdma-ping-") == 3
    return [job.stdout for job in in_both(guests, *["cat /sys/class/infiniband/*/node_guid"] * 2)]


def test_rping_passes_before_and_after_a_server_restart(host):
    serve = "nohca serve --config examples/nohca.toml"
    with serving(serve, CHECKOUT):
        guests = [start_domain(index, host) for index in (1, 2)]
        assert run("ps -o user:20= -C qemu-system-x86_64").split() == ["libvirt-qemu"] * 2
        eventually(lambda: all(guest.booted for guest in guests))
        guids = rping(guests)
    with serving(serve, CHECKOUT):
        replug = shown("serve.md", "--domain vm1")
        assert "failed to get domain 'vm3'" in run(replug.replace("--domain vm1", "--domain vm3"), 1)
        run(replug + replug.replace("vm1", "vm2"))
        assert rping(guests) == guids and guids[0] != guids[1]
    reports = [guest.log.new_report() for guest in guests]
    assert not any(reports), reports
