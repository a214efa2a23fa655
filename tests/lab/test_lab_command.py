# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""scripts/lab as a user runs it. Guests have rxe, unless a test is about nohca."""

import json
import os
import re
import select
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from nohca_lab import builds, debug_kernel
from nohca_lab.cache import CHECKOUT

LAB = CHECKOUT / "scripts/lab"
ONE_GUEST = ["--guests", "1", "--adapter", "rxe"]
AWKWARD = "a b,c'd\"e$f"
LEAKING_MODULE = """
#include <linux/module.h>
#include <linux/slab.h>
static void *volatile latest;
static int leak(void)
{
    for (int i = 0; i < 16; i++)
        latest = kzalloc(1000, GFP_KERNEL);
    return 0;
}
module_init(leak);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Leaks memory");
"""


def lab(*arguments, **keywords):
    return subprocess.run([LAB, *arguments], capture_output=True, text=True, timeout=1800, **keywords)


def run(script, *options):
    return lab("run", *options, "--", "sh", "-ec", script)


def running_qemus():
    return subprocess.run(["pgrep", "qemu-system"], capture_output=True, text=True).stdout.split()


@pytest.fixture
def share(tmp_path):
    (path := tmp_path / AWKWARD).mkdir()
    return path


@pytest.mark.quick
def test_exec_keeps_the_share_and_nothing_else(share):
    result = lab("exec", "--share", share, "--", "sh", "-c", "pwd; cat >kept; touch /usr/lost; exit 7", input="in")
    assert (result.returncode, result.stdout) == (7, f"{share}\n")
    assert (share / "kept").read_text() == "in"
    assert lab("exec", "--", "test", "-e", "/usr/lost").returncode == 1


def test_package_is_a_layer_that_guests_see():
    assert run("hello", *ONE_GUEST, "--package", "hello").stdout == "Hello, world!\n"
    assert lab("exec", "--", "hello").returncode == 127


def test_guests_get_what_the_manual_says(share):
    (image := share / "disk.img").write_bytes(bytes(1 << 20))
    script = """
        echo "$LAB_INDEX of $LAB_GUESTS, $(nproc) CPUs, memlock $(ulimit -l), $1 in $PWD"
        grep -qw lab.test=1 /proc/cmdline
        test "$(cat /sys/block/vda/size)" = 16384
        test -z "$(ip route show default)"
        test -n "$(ls /sys/class/iommu)"
        if touch "$2/written" 2>/dev/null; then exit 1; fi
        if [ "$LAB_INDEX" = 1 ]; then sleep 2; echo late >note; echo kept >/dev/vdb; fi
        lab-barrier
        cat note >/dev/stderr
        ping -c 1 -w 60 "2001:db8::$((3 - LAB_INDEX))" >/dev/null
        sleep 1000 &
        printf unfinished
    """
    result = lab("run", "--adapter", "rxe", "--cpus", "2", "--share", share, "--append", "lab.test=1", "--iommu",
                 "--disk", "8M", "--disk", image, "--", "sh", "-ec", script, "sh", AWKWARD, CHECKOUT)
    assert result.returncode == 0, result.stderr
    for i in (1, 2):
        assert f"[{i}] {i} of 2, 2 CPUs, memlock unlimited, {AWKWARD} in {share}\n" in result.stdout
        assert f"[{i}] unfinished\n" in result.stdout
        assert f"[{i}] late\n" in result.stderr
    assert image.read_bytes().startswith(b"kept\n")


def test_failure_in_one_guest_frees_the_barrier_and_fails_the_run():
    result = run('[ "$LAB_INDEX" = 1 ] || exit 5; lab-barrier', "--adapter", "rxe")
    assert result.returncode == 5
    assert "[1] lab-barrier: the command has already ended in guest 2" in result.stderr


def test_kernel_warning_fails_a_command_that_succeeded():
    result = run("dmesg -n 1; echo 'WARNING: made up' >/dev/kmsg", *ONE_GUEST)
    assert result.returncode == 1
    assert "WARNING: made up" in result.stderr


@pytest.mark.parametrize("script, timeout, message", [
    ("echo c >/proc/sysrq-trigger", "600", "Kernel panic"),
    ("sleep 1000", "1", "timed out after 1 s"),
])
def test_artifacts_outlast_a_bad_end(script, timeout, message, share):
    result = run(script, *ONE_GUEST, "--timeout", timeout, "--artifacts", share)
    assert result.returncode == 1
    assert message in result.stderr
    assert "rxe0" in (share / "guest1.console.log").read_text()
    assert "sent_pkts" in json.loads((share / "guest1.counters.json").read_text())[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_nothing_outlives_the_lab(how):
    before = running_qemus()
    command = [LAB, "run", *ONE_GUEST, "--", "sh", "-c", "echo up; sleep 1000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "up\n"
        (qemu,) = set(running_qemus()) - set(before)
        ended = os.pidfd_open(int(qemu))
        process.send_signal(how)
        assert process.wait(120) in (128 + how, -how)
    assert select.select([ended], [], [], 120)[0]
    os.close(ended)


def test_shell_moves_between_guests():
    result = lab("shell", "--adapter", "rxe", input="\x1decho in $(hostname); exit 3\n")
    assert result.returncode == 3
    assert "in guest2" in result.stdout


def test_a_kept_lab_serves_terminals_and_faults_until_it_is_down():
    name = ["--name", f"test-{os.getpid()}"]
    before = running_qemus()
    started = lab("up", *name, "--fault", "2:loss 5% --seed 3")
    try:
        assert started.returncode == 0, started.stderr
        assert "is up already" in lab("up", *name).stderr
        shell = lab("attach", *name, "2", input="echo $(hostname) on $(tty) >/tmp/note; exit 3\n")
        assert shell.returncode == 3
        note = lab("attach", *name, "2", "--", "sh", "-c", 'cat /tmp/note; echo "$0" >&2', AWKWARD, input="")
        assert note.stdout.startswith("guest2 on /dev/pts/") and note.stderr == f"{AWKWARD}\n"
        assert lab("attach", *name, "3", input="").returncode == 2

        control = started.stderr.split()[-1]
        faults = lab("exec", "--", builds.SERVER, "fault", "list", "--control", control).stdout
        assert re.fullmatch(r"\S+/adapter2: fault 1: loss 5% --seed 3 \(struck 0 times\)\n", faults)
    finally:
        ended = lab("down", *name)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert running_qemus() == before and not os.path.exists(os.path.dirname(control))
    assert "no lab is up" in lab("attach", *name, "1").stderr


def test_qemu_takes_what_qemu_args_prints(share):
    builds.user_space(["nohca"])
    with subprocess.Popen([builds.SERVER, "serve", "a,b'c"], cwd=share, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline().startswith(b"ready")
            words = subprocess.check_output([builds.SERVER, "qemu-args", "a,b'c", "-m", "64M"], cwd=share, text=True)
            qemu = f"qemu-system-x86_64 -S -nodefaults -display none -monitor stdio {words}"
            assert "1af4:10f7" in subprocess.check_output(qemu, shell=True, input="info pci\nquit\n", text=True)
        finally:
            server.terminate()

    domain = ElementTree.fromstring(b"<domain>%s</domain>" % subprocess.check_output(
        [builds.SERVER, "qemu-args", "--libvirt", "/<a>&'b"]))
    assert domain.find("memoryBacking/access").get("mode") == "shared"
    option, device = (each.get("value") for each in domain.find("{*}commandline"))
    assert (option, json.loads(device)["socket"]["path"]) == ("-device", "/<a>&'b")


@pytest.mark.full
@pytest.mark.group("a kernel tree", kernels=["debug"])
def test_tree_given_by_path_runs_and_its_leaks_are_found(tmp_path):
    tree = debug_kernel.tree()
    (tmp_path / "Kbuild").write_text("obj-m := leak.o\n")
    (tmp_path / "leak.c").write_text(LEAKING_MODULE)
    subprocess.run(["make", "-C", tree, f"M={tmp_path}"], check=True)
    result = run("uname -r; insmod leak.ko", *ONE_GUEST, "--kernel", tree, "--share", tmp_path)
    assert (result.returncode, result.stdout) == (1, (tree / "include/config/kernel.release").read_text())
    assert "unreferenced object" in result.stderr


@pytest.mark.quick
def test_tree_that_lacks_options_gets_their_names(tmp_path):
    config = (CHECKOUT / "scripts/configs/lab.config").read_text()
    (tmp_path / ".config").write_text(config.replace("CONFIG_9P_FS=y", "").replace("CONFIG_IPV6=y", "CONFIG_IPV6=m"))
    result = run("true", "--kernel", tmp_path)
    assert result.returncode == 1
    assert "lacks CONFIG_9P_FS;" in result.stderr


@pytest.mark.quick
def test_old_qemu_gets_one_line(tmp_path):
    (qemu := tmp_path / "qemu").write_text("#!/bin/sh\necho 'QEMU emulator version 7.2.22 (Debian)'\n")
    qemu.chmod(0o755)
    result = run("true", "--qemu", qemu)
    assert result.returncode == 1
    assert result.stderr == "lab: QEMU 7.2 has no vfio-user: use 10.1 or later, or leave out --qemu\n"
