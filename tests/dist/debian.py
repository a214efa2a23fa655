# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A plain Debian, in which a script runs as nobody, with a network of its own and no checkout."""

import shlex
import subprocess

from nohca_lab import bootstrap, sandbox

PACKAGES = ["cmake", "gcc", "ibverbs-utils", "iproute2", "libc6-dev", "libibverbs-dev", "librdmacm-dev", "make",
            "mount", "python3-pytest", "python3-venv", "rdmacm-utils"]
RPING = """sh -c 'rping -s -C 3 & until rdma resource show cm_id | grep -q LISTEN; do sleep 0.01; done
    rping -c -a 127.0.0.1 -C 3 -v -V && wait $!'"""


def layers(suite):
    return bootstrap.with_packages(bootstrap.bare(suite), PACKAGES)


def without_rdma_core():
    return bootstrap.with_packages(bootstrap.bare("bookworm"), ["iproute2", "mount"])


def as_nobody(root, script, check=True, **directories):
    """Each of the host's `directories` is at /mnt/NAME. Returns the output."""
    mounts = "".join(f"mkdir /mnt/{name}; mount --bind {shlex.quote(str(path))} /mnt/{name}\n"
                     for name, path in directories.items())
    enter = f"""{mounts}mount -t tmpfs none /tmp; cd /tmp
        ip link set lo up
        exec env -i HOME=/tmp PATH=/usr/bin:/usr/sbin setpriv --reuid 65534 --regid 65534 --clear-groups bash -ec "$1"
    """
    command = sandbox.command(root, ["unshare", "--net", "sh", "-ec", enter, "sh", script], [*directories.values()])
    result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, timeout=300)
    assert (result.returncode == 0) == check, result.stdout
    return result.stdout


def pings(output):
    return output.count("ping data: rdma-ping-")
