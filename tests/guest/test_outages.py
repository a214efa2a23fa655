"""A guest loses its adapter, or an adapter its guest, under traffic."""

import os
import shutil
import signal
import time
from pathlib import Path

import outages
import pytest
import verbs_check
from nohca_lab.cache import BUILD
from outages import endure, monitor, release


@pytest.mark.lab(verbs_check.DEBUG_PCI)
def test_each_outage_fails_cleanly_and_data_survives(lab):
    victim = outages.Victim(lab)
    for name in outages.OUTAGES:
        victim.suffer(name)
    victim.finish()
    # Later tests need other guests. The target keeps null_blk, and lockdep objects to Linux 6.12's own lock orders
    # in nvmet if the target is taken down, and in ib_uverbs if a process forks after a device's removal.
    lab.reusable = False


def await_device(lab):
    """With the addresses that it had: nothing in the guests sets them again."""
    for node in lab.nodes:
        node.wait_for("grep -qs ACTIVE /sys/class/infiniband/*/ports/1/state && ls /dev/infiniband/uverbs*", 60)
    rping = f"rping -a {lab[1].ipv4} -C 3 -V"
    lab.pair(f"{rping} -s", f"{rping} -c", port=None)


@pytest.mark.lab("", full=["--kernel 6.1", "--kernel latest", "--iommu", "--append pci=nomsi"])
def test_guests_get_their_devices_back_from_a_new_server(lab):
    network = lab.cluster.network
    lab[2].run("rdma dev set nohca0 name mine")
    programs = [endure(node, pause_us=5000) for node in lab.nodes]
    network.servers[0].stop(signal.SIGTERM)
    for program in programs:
        program.wait_for_output("lost")
    network.restart(network.servers[0])
    await_device(lab)
    lab[2].run("rdma dev set mine name nohca0")
    for program in programs:
        release(program)


@pytest.mark.lab(full=["--memory 1G"])
def test_a_guest_reboots_without_a_server_and_waits_for_one(lab):
    network, guest = lab.cluster.network, lab.cluster.guests[1]
    network.servers[0].stop(signal.SIGKILL)
    monitor(lab[2], "set-action", reboot="reset")
    reboot = lab[2].start("reboot")
    reboot.wait(check=False)
    assert guest.booted
    assert "waiting for the adapter" in lab[2].run("modprobe nohca; dmesg").stdout
    network.restart(network.servers[0])
    lab[2].run("lab-setup-adapter")
    await_device(lab)
    lab.reusable = False


@pytest.mark.lab(full=["--kernel debug"])
def test_a_start_is_tried_again_after_the_netdevs_registration_failed(lab):
    network, node = lab.cluster.network, lab[1]
    refusal = "/sys/kernel/debug/notifier-error-inject/netdev/actions/NETDEV_REGISTER/error"
    node.run("rmmod nohca")
    network.servers[0].stop(signal.SIGKILL)
    node.run(f"echo -5 >{refusal}; modprobe nohca")
    network.restart(network.servers[0])
    node.wait_for("dmesg | grep -q 'the adapter did not start'", 60)
    node.run(f"echo 0 >{refusal}")
    node.wait_for("dmesg | grep -q 'the adapter is back'", 60)
    node.run("lab-setup-adapter")
    await_device(lab)
    lab.reusable = False


@pytest.mark.lab(full=[""])
def test_traffic_survives_a_host_that_sleeps(lab):
    program, server = endure(lab[1], pause_us=1000), lab.cluster.network.servers[0]
    keeper = int(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text())
    machines = [lab.cluster.machine(guest).pid for guest in lab.cluster.guests]
    for sleepers in ([*machines, keeper, server.pid], [*machines, server.pid]):
        for pid in sleepers:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(7)
        for pid in sleepers:
            os.kill(pid, signal.SIGCONT)
        lab[1].run("sleep 6; nohca doctor device")
    assert program.status is None and "lost" not in program.stdout


@pytest.mark.lab(full=[verbs_check.LATEST_MIXED])
def test_rdma_works_after_a_suspend(lab):
    lab.run("echo 1 >/sys/module/suspend/parameters/pm_test_delay; echo devices >/sys/power/pm_test")
    lab.run("echo freeze >/sys/power/state; echo none >/sys/power/pm_test")
    await_device(lab)


@pytest.mark.lab(full=["--kernel debug --adapter soft"])
def test_fatal_error_of_the_kernel_board(lab):
    program = endure(lab[1], pause_us=5000)
    lab[1].run("nohca fault set fatal 20")
    program.wait_for_output("lost")
    lab[1].run("rdma link delete nohca0; lab-setup-adapter")
    release(program)
    lab.pair("ib_write_bw -F --iters 10")


@pytest.mark.lab(full=["--memory 1G"])
def test_a_guest_restarts_pauses_and_crashes_while_another_floods(lab):
    """Guest 1's verified traffic never stops, and never fails."""
    bystander, node, guest = endure(lab[1], pause_us=20_000), lab[2], lab.cluster.guests[1]
    machine = lab.cluster.machine(guest)

    def boots_again(how):
        endure(node)
        guest.booted = False
        how()
        lab.cluster.wait_until(lambda: guest.booted, outages.PATIENCE, "the guest to boot again")
        node.commands.clear()
        node.run("lab-setup-adapter")
        assert verbs_check.transfer(lab, lab[1].ipv4, opcodes="write", mtus=1024)

    kernel, initramfs = (machine.command[machine.command.index(option) + 1] for option in ("-kernel", "-initrd"))
    visible = shutil.copy(initramfs, BUILD / "kexec-initramfs")
    node.run(f"kexec --kexec-syscall --load {kernel} --initrd '{visible}' --reuse-cmdline")
    boots_again(lambda: node.start("kexec --exec --no-ifdown"))
    monitor(node, "set-action", reboot="reset")
    boots_again(lambda: node.start("busybox reboot -f"))

    endure(node)
    lab.reusable = False
    for ending in (lambda: os.kill(machine.pid, signal.SIGSTOP), lambda: lab.cluster.kill(guest)):
        ending()
        verbs_check.run(lab[1], "indirect_keys_gather_a_pattern_and_scatter_a_list")
    assert bystander.status is None and "lost" not in bystander.stdout
