# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`dkms install` from the source tree."""

import shutil
import subprocess

import pytest
from nohca_lab import kernels
from nohca_lab.cache import BUILD, CHECKOUT


@pytest.mark.full
def test_dkms_gives_a_module_that_loads(lab, tmp_path):
    # The compiler is slow under emulation, so DKMS runs on the host, in a throwaway copy of the guests' root.
    release = kernels.find(lab.cluster.options.kernel).release
    source, installed = tmp_path / "source", BUILD / "dkms"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns("build", ".git"))
    shutil.rmtree(installed, ignore_errors=True)
    script = """
        dkms install --no-depmod -k "$1" "$2" || { cat /var/lib/dkms/nohca/*/build/make.log; exit 1; }
        cp -r "/lib/modules/$1/updates/dkms" "$3"
    """
    subprocess.run([CHECKOUT / "scripts/lab", "exec", "--", "sh", "-ec", script, "sh", release, source, installed],
                   check=True)

    (module,) = installed.glob("nohca.ko*")
    lab[1].run(f"rmmod nohca; insmod '{module}'; lab-setup-adapter")
    lab.pair("ib_write_bw -F --iters 50")
    lab[1].run("rmmod nohca; lab-setup-adapter")
