"""The ways in which guest 2 can lose its PCI adapter, and get it back, under verified traffic."""

import json
import os
import signal
import socket
import time

import verbs_check
from hosting import eventually
from nohca_lab.cache import CHECKOUT

PATIENCE = 120
NQN = "nqn.2014-08.org.example:disk0"
DRIVER, SLOT = "/sys/bus/pci/drivers/nohca", "0000:01:00.0"
FUNCTION = f"{DRIVER}/{SLOT}"
LIBRARY = f"server_address=192.0.2.1; undo() {{ :; }}; cd '{CHECKOUT}/examples/lib'; . ./disk.sh; . ./nvme.sh"


def monitor(node, command, until=None, **arguments):
    """Runs a QMP command, waits for the event `until`, and returns the answer."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(str(node.monitor))
        for name, values in [("qmp_capabilities", {}), (command, arguments)]:
            connection.sendall(json.dumps({"execute": name, "arguments": values}).encode())
        answers = []
        for message in map(json.loads, connection.makefile()):
            assert "error" not in message, message
            answers += [message["return"]] if "return" in message else []
            until = None if message.get("event") == until else until
            if len(answers) == 2 and not until:
                return answers[1]
        raise AssertionError(f"QEMU ended during {command}")


def endure(node, **arguments):
    program = node.start("RDMAV_ALLOW_DISASSOC_DESTROY=1 exec " + verbs_check.command("endure", **arguments))
    program.wait_for_output("running", PATIENCE)
    return program


def release(program):
    program.signal(signal.SIGUSR1)
    program.wait(PATIENCE)


class Victim:
    """Guest 1 serves a disk. Guest 2 uses it, beside verbs traffic of its own."""

    def __init__(self, lab):
        self.node = lab[2]
        self.network = lab.cluster.network
        lab[1].run(f"{LIBRARY}; make_disks; start_target")
        survive = verbs_check.command("survive", address=self.node.ipv4, target=lab[1].ipv4, nqn=NQN)
        self.program = self.node.start(f"modprobe nvme-rdma; RDMAV_ALLOW_DISASSOC_DESTROY=1 exec {survive}", True)
        self.orders = 0
        self.has_slept = False
        self.order("start")

    def order(self, line):
        """For `survive`, in tests/verbs/endure.cpp."""
        self.orders += 1
        self.program.type(line)
        self.program.wait_for_output(f"done {self.orders}.", PATIENCE)

    def suffer(self, name):
        """Returns the seconds from the fault to the clean failure, and from the repair to new traffic."""
        strike, repair = OUTAGES[name]
        struck = time.monotonic()
        strike(self)
        self.order("await-loss")
        lost = time.monotonic()
        repair(self)
        self.order("start")
        return lost - struck, time.monotonic() - lost

    def finish(self):
        self.program.stop()
        self.node.run(f"nvme disconnect --nqn {NQN}", PATIENCE)

    @property
    def server(self):
        return self.network.servers[-1]

    def unplug(self):
        monitor(self.node, "device_del", id="adapter", until="DEVICE_DELETED")

    def plug(self):
        monitor(self.node, "device_add", **self.network.device(self.node.index))

    def restart_server(self):
        self.network.restart(self.server)

    def suspend(self):
        """QEMU sleeps only once in a boot. Later, Linux suspends and resumes its drivers with no sleep between."""
        self.orders += 1
        self.program.type("write /sys/power/state mem")
        if not self.has_slept:
            eventually(lambda: monitor(self.node, "query-status")["status"] == "suspended")
            monitor(self.node, "system_wakeup")
            self.has_slept = True
        self.program.wait_for_output(f"done {self.orders}.", PATIENCE)


def order(line):
    return lambda victim: victim.order(line)


def signal_server(number):
    return lambda victim: os.kill(victim.server.pid, number)


reset = order(f"write {FUNCTION}/reset 1")

OUTAGES = {
    "killed": (lambda victim: victim.server.stop(signal.SIGKILL), Victim.restart_server),
    "terminated": (lambda victim: victim.server.stop(signal.SIGTERM), Victim.restart_server),
    "stopped": (signal_server(signal.SIGSTOP), signal_server(signal.SIGCONT)),
    "silent": (order("silence"), reset),
    "fatal": (order("fail"), reset),
    "reset": (reset, lambda victim: None),
    "unbound": (order(f"write {DRIVER}/unbind {SLOT}"), order(f"write {DRIVER}/bind {SLOT}")),
    "removed": (order(f"write {FUNCTION}/remove 1"), order("write /sys/bus/pci/rescan 1")),
    "unplugged": (Victim.unplug, Victim.plug),
    # Last: after a suspend to RAM, QEMU's ACPI interrupt no longer reaches the guest, so nothing can be unplugged.
    "suspended": (Victim.suspend, lambda victim: None),
}


def possible_in(lab):
    """In any order. QEMU cannot unplug an adapter that has the server's default options."""
    return [name for name in OUTAGES if name != ("suspended" if lab.cluster.options.hot_plug else "unplugged")]
