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


def test_guests_get_what_the_manual_says(share, tmp_path):
    (image := share / "disk.img").write_bytes(bytes(1 << 20))
    (other := tmp_path / "other").mkdir()
    script = """
        echo "$GIVEN|$INHERITED" >"../other/$LAB_INDEX"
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
                 "--disk", "8M", "--disk", image, "--share", other, "--env", f"GIVEN=={AWKWARD}", "--env", "INHERITED",
                 "--", "sh", "-ec", script, "sh", AWKWARD, CHECKOUT, env=os.environ | {"INHERITED": "two\nlines"})
    assert result.returncode == 0, result.stderr
    for i in (1, 2):
        assert f"[{i}] {i} of 2, 2 CPUs, memlock unlimited, {AWKWARD} in {share}\n" in result.stdout
        assert (other / str(i)).read_text() == f"={AWKWARD}|two\nlines\n"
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


@pytest.mark.full
def test_shell_moves_between_guests():
    result = lab("shell", "--adapter", "rxe", input="\x1decho in $(hostname); exit 3\n")
    assert result.returncode == 3
    assert "in guest2" in result.stdout


def check_input_and_timeout(attach):
    data = "".join(map(str, range(200_000)))
    assert lab(*attach, "--", "sh", "-c", "sleep 0.5; cat", input=data).stdout == data
    assert lab(*attach, "--env", "B=2", "--check", "--", "sh", "-c", "head -c 1; echo $A $B $NOHCA_CHECK",
               input=data).stdout == "01 2 1\n"
    late = lab(*attach, "--timeout", "0.5", "--", "tail", "-f", "/dev/null", input="")
    assert late.returncode == 1 and "timed out after 0.5 s" in late.stderr and ": tail -f /dev/null" in late.stderr


def check_a_rebuilt_program_runs(attach, share):
    def build(word):
        source = f'#include <stdio.h>\nint main(int c) {{ puts("{word}"); fflush(0); if (c > 1) for (;;) sleep(9); }}'
        compiler = "cc -w -include unistd.h -xc -o version -".split()
        subprocess.run(compiler, input=source, text=True, cwd=share, check=True)

    build("old")
    assert lab(*attach, "--", "sh", "-c", "setsid ./version stay | head -n 1 & sleep 1", input="").stdout == "old\n"
    build("new")
    assert lab(*attach, "--", "./version", input="").stdout == "new\n"


@pytest.mark.full
def test_a_kept_lab_serves_terminals_and_faults_until_it_is_down(share):
    name = ["--name", f"test-{os.getpid()}"]
    before = running_qemus()
    started = lab("up", *name, "--fault", "2:loss 5% --seed 3", "--share", share, "--env", "A=1")
    try:
        assert started.returncode == 0, started.stderr
        assert "is up already" in lab("up", *name).stderr
        shell = lab("attach", *name, "2", input="echo $(hostname) on $(tty) >/tmp/note; exit 3\n")
        assert shell.returncode == 3
        note = lab("attach", *name, "2", "--", "sh", "-c", 'cat /tmp/note; echo "$0" >&2', AWKWARD, input="")
        assert note.stdout.startswith("guest2 on /dev/pts/") and note.stderr == f"{AWKWARD}\n"
        assert lab("attach", *name, "3", input="").returncode == 2
        check_input_and_timeout(["attach", *name, "1"])
        check_a_rebuilt_program_runs(["attach", *name, "1"], share)

        assert lab("attach", *name, "2", "--", "reboot", input="").returncode == 255
        assert lab("attach", *name, "2", "--", "test", "-e", "/tmp/note", input="").returncode == 1
        assert lab("kill", *name, "1").returncode == 0
        assert "guest 1 is off" in lab("attach", *name, "1", "--", "true", input="").stderr

        control = started.stderr.split()[-1]
        faults = lab("exec", "--", builds.SERVER, "fault", "list", "--control", control).stdout
        assert re.fullmatch(r"\S+/adapter2: fault 1: loss 5% --seed 3 \(struck 0 times\)\n", faults)
    finally:
        ended = lab("down", *name)
    assert (ended.returncode, ended.stderr) == (0, "lab: guest 2 reboots\n")
    assert running_qemus() == before and not os.path.exists(os.path.dirname(control))
    assert "no lab is up" in lab("attach", *name, "1").stderr


@pytest.mark.full
@pytest.mark.parametrize("adapters", ["soft", "pci", "pci,rxe"])
def test_a_guest_pauses_kills_and_restarts_another(adapters):
    result = run("""
        [ "$LAB_INDEX" = 1 ] || { echo kept >/dev/vda; sync; lab-barrier; exec sleep 1000; }
        answers() { ping -c 1 -w "$1" guest2 >/dev/null; }
        lab-barrier
        lab pause 2; if answers 7; then exit 3; fi
        lab resume 2; answers 60
        lab kill 2; if ping -f -s 8000 -w 7 guest2 >/dev/null; then exit 4; fi
        lab-barrier
        lab restart 2; answers 60
        rping -s -C 1 >/dev/null 2>&1 &
        echo 'head -n 1 /dev/vda; until rping -c -a guest1 -C 1; do sleep 1; done' | lab attach 2 -- sh
    """, "--adapter", adapters, "--disk", "1M", "--timeout", "300")
    assert result.returncode == 0, result.stderr
    assert "[1] kept\n" in result.stdout and "the command has ended with guest 2" in result.stderr


@pytest.mark.full
def test_a_command_that_ends_nowhere_is_no_success():
    result = run("busybox poweroff -f", *ONE_GUEST)
    assert result.returncode == 1 and "has run to its end in no guest" in result.stderr


@pytest.mark.full
def test_a_capture_that_is_not_whole_fails_the_lab(tmp_path):
    os.mkfifo(fifo := tmp_path / "live")
    with subprocess.Popen(["head", "-c", "1", fifo], stdout=subprocess.DEVNULL):
        result = run("! ping -c 2 -w 2 192.0.2.9", "--guests", "1", "--capture", fifo)
    assert result.returncode == 1 and "the capture ended early" in result.stderr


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


def test_exec_finds_what_has_been_built():
    builds.user_space(["nohca"])
    assert lab("exec", "--", "nohca", "--version").returncode == 0
