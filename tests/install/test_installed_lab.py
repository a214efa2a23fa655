# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""nohca-lab from the package, for a user who has no sudo, and for root."""

import re
import shlex
import subprocess
from pathlib import Path

from manual import shown
from nohca_lab.cache import CHECKOUT

HELLO = Path(__file__).with_name("hello.c")


def at_home(machine, script, user="user", check=True):
    """An overlay cannot keep its changes on another, so the home is a directory of the host."""
    home = machine.directory / "home"
    home.mkdir(exist_ok=True)
    script = "set -e; export XDG_CACHE_HOME=/home/user/.cache; mkdir -p /home/user/work; cd /home/user/work\n" + script
    return machine.run(f"""
        mount --bind {shlex.quote(str(home))} /home/user
        chown user: /home/user
        runuser -l {user} -c {shlex.quote(script)}
    """, user="root", visible=[home], check=check)


def greeters(output):
    return sorted(re.findall(r"^\[(\d)\] hello from nohca", output, re.MULTILINE))


def test_own_program_on_two_guests(new_machine, packages):
    machine = new_machine("trixie")
    machine.run(f"""
        apt install {packages("trixie")}/nohca-tools_*.deb gcc libc6-dev libibverbs-dev mmdebstrap
        SUDO_FORCE_REMOVE=yes apt purge sudo
    """, user="root")
    (commands,) = shown("The installed lab", "lab.md")
    commands = f"cat >hello.c <<'END'\n{HELLO.read_text()}END\n{commands}"
    assert "there is no sudo, and newuidmap is not installed" in at_home(machine, commands, check=False)

    machine.run("apt install uidmap", user="root")
    assert greeters(at_home(machine, commands)) == ["1", "2"]
    kept = at_home(machine, """
        nohca-lab up --share . --adapter soft,pci
        nohca-lab attach 1 -- sh -c 'rping -s -C 3 >/dev/null 2>&1 & sleep 5'
        nohca-lab attach 2 -- sh -c 'rping -c -a guest1 -C 3 -v >pings'
        nohca-lab down
        stat -c 'owned by %U' pings
        cat pings
    """)
    assert "owned by user" in kept and kept.count("ping data: rdma-ping-") == 3

    assert greeters(at_home(machine, commands, user="root")) == ["1", "2"]
    assert machine.run("find /usr/share/nohca -newer /var/lib/dpkg/info/nohca-tools.list") == ""


def test_a_root_is_made_on_a_host_without_debians_keys(handover):
    script = """
        rm -r /usr/share/keyrings/* /etc/apt/trusted.gpg*
        XDG_CACHE_HOME=$1 PYTHONPATH=scripts python3 -Bc 'from nohca_lab import bootstrap; bootstrap.bare("trixie")'
    """
    subprocess.run(["scripts/lab", "exec", "--package=mmdebstrap", "--", "sh", "-ec", script, "sh", handover],
                   cwd=CHECKOUT, check=True)
    assert [*handover.glob("nohca/trixie-*/usr/bin/apt")]
