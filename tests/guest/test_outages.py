"""A guest loses its adapter, or an adapter its guest, under traffic."""

import os
import shutil
import signal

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


@pytest.mark.lab("--kernel debug --adapter soft")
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
    for ending in (lambda: os.kill(machine.pid, signal.SIGSTOP), lambda: machine.stop(signal.SIGKILL)):
        ending()
        verbs_check.run(lab[1], "indirect_keys_gather_a_pattern_and_scatter_a_list")
    lab.forget(node)
    assert bystander.status is None and "lost" not in bystander.stdout
