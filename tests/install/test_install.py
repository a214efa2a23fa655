# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A machine's life with nohca: installed, used, given another kernel, and removed."""

import re
import shutil
import subprocess

import pytest
from manual import shown
from nohca_lab.cache import CHECKOUT

ETHERNET = "ip link set lo up; ip link add eth0 up type dummy; ip address add 192.0.2.1/24 dev eth0\n"
ANOTHER_KERNEL = {
    "bookworm": "sudo apt install linux-image-rt-amd64 linux-headers-rt-amd64",
    "trixie": """
        sed -n '1s/ trixie / trixie-backports /p' /etc/apt/sources.list | sudo tee /etc/apt/sources.list.d/new.list
        sudo apt update
        sudo apt install -t trixie-backports linux-image-amd64 linux-headers-amd64
    """,
}
USES_NOHCADV = """
#include <infiniband/nohcadv.h>
int main(void) { return !nohcadv_is_supported(*ibv_get_device_list(0)); }
"""


def pings(output):
    return len(re.findall(r"^ping data: rdma-ping-\d", output, re.MULTILINE))


def rping_as_user(address):
    commands = shown("A host")[1].replace("192.0.2.1", address)
    return f"setpriv --reuid user --regid user --clear-groups bash -e <<'END'\n{commands}wait $!\nEND\n"


def add_link():
    return f"{ETHERNET}{shown('A host')[0]}udevadm settle --timeout 900\n"


def check_tools(machine, prefix):
    machine.run(f"""
        echo '{USES_NOHCADV}' | cc -x c -o uses-nohcadv - -lnohca -libverbs
        $(find {prefix}/lib -name static-provider) nohca.a
        echo '{USES_NOHCADV}' | cc -x c -o static - -x none -Wl,-u,verbs_provider_nohca nohca.a -l:libibverbs.a \\
            -lnl-route-3 -lnl-3
        nohca run ./static
        zgrep -q 'hot..plug' {prefix}/share/man/man1/nohca.1*
        zgrep -q 'guests N' {prefix}/share/man/man1/nohca-lab.1*
        test -e {prefix}/share/bash-completion/completions/nohca-lab
        test "$(nohca run --check ibv_devinfo | grep -c PORT_ACTIVE)" = 1
        sudo nohca-lab --help | grep 'usage: nohca-lab'
    """)


def check_first_boot(machine, release):
    """With signatures enforced. The copy without one shows that they are."""
    output = machine.boot(release, trusting="/var/lib/dkms/mok.pub", script=f"""
        {add_link()}
        {rping_as_user("192.0.2.1")}
        /home/user/uses-nohcadv
        rdma link delete nohca0
        xz -dcf "$(modinfo -n nohca_soft)" | head -c -1 >/tmp/unsigned.ko
        rmmod nohca_soft
        insmod /tmp/unsigned.ko || true
    """)
    assert pings(output) == 3
    assert "unsigned.ko: Key was rejected by service" in output


def check_service(machine, release, prefix):
    machine.boot(release, systemd=True, script=f"""
        {shown("The service")[0].replace("/usr/", f"{prefix}/")}
        until journalctl -u nohca | grep 'ready /run/nohca'; do systemctl is-active nohca; sleep 1; done
        test "$(stat -c '%G %a' /run/nohca/vm1.sock)" = 'kvm 660'
        nohca status --control /run/nohca/control | grep vm2.sock
        test "$(ps -o uid= -p "$(systemctl show -P MainPID nohca)")" -ne 0
        systemd-analyze security --threshold=25 nohca | tail -n 1
        perl -MIO::Socket::UNIX -e 'sysread IO::Socket::UNIX->new(shift), $_, 1' /run/nohca/vm1.sock &
        has_guest() {{ nohca status --control /run/nohca/control --adapter vm1.sock | grep 'no driver'; }}
        for how in restart 'kill --kill-whom=main --signal=KILL' status; do
            timeout 120 bash -c "$(declare -f has_guest); until has_guest; do sleep 1; done"
            old=$(systemctl show -P MainPID nohca)
            systemctl $how nohca
            while [ "$how" != status ] && kill -0 "$old"; do sleep 1; done
        done
        systemctl stop nohca
        test "$(systemctl show -P Result nohca)" = success
    """)


def check_another_kernel(machine):
    """There it also gets the PCI adapter, whose driver must load by itself."""
    before = machine.kernels()
    machine.run(ANOTHER_KERNEL[machine.suite])
    (release,) = machine.kernels() - before
    output = machine.boot(release, adapter=True, script=f"""
        test "$(uname -r)" = {release}
        interface=$(ls /sys/class/infiniband/nohca0/device/net)
        ip link set lo up; ip link set "$interface" up; ip address add 198.51.100.1/24 dev "$interface"
        {rping_as_user("198.51.100.1")}
        {add_link().replace("nohca0", "nohca1")}
        {rping_as_user("192.0.2.1")}
    """)
    assert pings(output) == 6


def check_nothing_is_left(machine, release):
    assert machine.run("""
        find / -xdev -iname '*nohca*' ! -path '/home/*' ! -path '/tmp/*'
        grep -rls nohca /etc /lib/modules/*/modules.* /var/lib/dkms /var/lib/systemd /var/lib/dpkg/status || true
    """, user="root") == ""
    # libibverbs loads providers only when there is a device.
    output = machine.boot(release, f"""
        {ETHERNET}
        if rdma link add nohca0 type nohca netdev eth0; then exit 1; fi
        modprobe rdma_ucm
        rdma link add rxe0 type rxe netdev eth0
        udevadm settle --timeout 900
        ibv_devinfo
    """)
    assert "hca_id:\trxe0" in output and "Warning" not in output


def live(machine, prefix, removal):
    (release,) = machine.kernels()
    check_tools(machine, prefix)
    check_first_boot(machine, release)
    check_service(machine, release, prefix)
    check_another_kernel(machine)
    machine.run(removal)
    check_nothing_is_left(machine, release)


@pytest.mark.parametrize("suite, rdma_core", [("bookworm", 44), ("trixie", 56)])
def test_packages(new_machine, packages, suite, rdma_core):
    _, installation, removal = shown("Packages")
    machine = new_machine(suite)
    machine.run(f"cd {packages(suite)}\n{installation}")
    assert f"libibverbs1 (<< {rdma_core + 1}~)" in machine.run("dpkg-query -Wf '${Depends}' libnohca1")
    live(machine, "/usr", removal)


def test_checkout(new_machine, handover):
    # A repository of the files as they are now, committed or not.
    origin = shutil.copytree(CHECKOUT, handover / "origin", ignore=shutil.ignore_patterns("build", ".git"))
    subprocess.run("git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test",
                   shell=True, cwd=origin, check=True)
    installation, removal = shown("From a checkout")
    machine = new_machine("trixie")
    machine.run(f"git config --global safe.directory '*'; git clone file://{origin} nohca; cd nohca\n{installation}")
    assert machine.run("cd nohca; git status --porcelain --ignored") == ""
    live(machine, "/usr/local", f"cd nohca\n{removal}")
    assert "has put nothing under /usr/local" in machine.run(f"cd nohca\n{removal}", check=False)
