# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Namespaces in which scripts run as nobody, with the checkout's build in PATH and nothing installed."""

import subprocess
from pathlib import Path

from nohca_lab.cache import CHECKOUT

ADDRESS = "192.0.2.1"
ADDRESS6 = "2001:db8::1"
NOBODY = 65534
TIMEOUT = 120

# The checkout may lie where nobody cannot reach it.
SETUP = f"""
mount -t tmpfs none /tmp; mkdir /tmp/src; mount --bind --no-canonicalize . /tmp/src
ip link add eth0 mtu 9000 type veth peer name eth1 mtu 9000
for link in lo eth0 eth1; do ip link set $link up; done
ip address add {ADDRESS}/24 dev eth0; ip address add {ADDRESS6}/64 dev eth0 nodad
echo ready; read -r _ || true
"""

FUNCTIONS = r"""
await() { until eval "$*"; do sleep 0.01; done; }
listens() { [ -n "$(ss -Hltn sport = :$1)" ]; }
listens_by_rdma() { rdma resource show cm_id state LISTEN | grep -q LISTEN; }
has_connected() { nohca status | grep -q RTS; }
# pair PORT SERVER CLIENT, where the port is one of TCP, or cm
pair() {
    eval "$2" & local server=$!
    if [ $1 = cm ]; then await listens_by_rdma; else await listens $1; fi
    eval "$3"; wait $server
}
export -f await listens listens_by_rdma has_connected pair
"""
ENVIRONMENT = {"PATH": "/tmp/src/build/user/bin:/usr/bin:/usr/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


class Container:
    options = ""  # of each `run` that gives none

    def __enter__(self):
        self._first = subprocess.Popen(
            ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", "bash", "-ec", SETUP],
            cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self._first.stdout.readline() == "ready\n"
        self.pid = int(Path(f"/proc/{self._first.pid}/task/{self._first.pid}/children").read_text())
        return self

    def __exit__(self, *_):
        self._first.communicate()

    def start(self, script, *arguments, user=NOBODY):
        enter = ["nsenter", "--target", str(self.pid), "--net", "--mount", "--pid", "--wdns=/tmp"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        shell = ["bash", "-eo", "pipefail", "-c", FUNCTIONS + script, "test", *arguments]
        return subprocess.Popen([*enter, *become, *shell], env=ENVIRONMENT, stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace")

    def shell(self, script, *arguments, user=NOBODY, check=True):
        return finish(self.start(script, *arguments, user=user), check)

    def as_root(self, script):
        return self.shell(script, user=0)

    def run(self, script, options="", check=True):
        """The script under `nohca run`."""
        result = self.shell(under_run(options or self.options), script, check=check)
        assert not check or "nohca: check" not in result.stderr, result.stderr
        return result

    def library(self, name, source):
        """Compiles C, and returns the path to preload."""
        self.shell(f'cc -shared -fPIC -x c -o {name}.so - <<<"$1"', source)
        return f"/tmp/{name}.so"

    def slow_down(self, function):
        """A library that delays each call of the function, which takes up to four arguments, by 0.2 s."""
        return self.library(function, f"""#include <dlfcn.h>
            int usleep(unsigned);
            int {function}(void *a, void *b, void *c, void *d) {{
                usleep(200000);
                return ((typeof({function}) *)dlsym(RTLD_NEXT, __func__))(a, b, c, d);
            }}""")

    def is_clean(self):
        """Waits for the hubs to end."""
        waiting = "timeout 30 bash -c \"await '! pgrep -x nohca && ! ls /tmp/nohca-*'\""
        return self.shell(waiting, check=False).returncode == 0


def join_by_cable(first, second, mtu=1500):
    """On it, the second is 10.1.0.2 and fd01::2."""
    cable = f"ip link add wire netns {first.pid} type veth peer name wire netns {second.pid}"
    subprocess.run(cable.split(), check=True)
    for index, each in enumerate((first, second), 1):
        each.as_root(f"""ip link delete eth0; ip link set wire mtu {mtu} up
            ip address add 10.1.0.{index}/24 dev wire; ip address add fd01::{index}/64 dev wire nodad""")


def under_run(options=""):
    """A script that runs its first argument."""
    return f'exec nohca run {options} -- bash -eo pipefail -c "$1"'


def finish(process, check=True):
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    except subprocess.TimeoutExpired as late:
        raise AssertionError(f"no end after {TIMEOUT} s:\n{late.stdout}\n{late.stderr}") from None
    assert not check or process.returncode == 0, f"status {process.returncode}\n{output}\n{errors}"
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)
