# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The archive and the wheel, as their users get them."""

import re
import shutil
import subprocess

import conda
import debian
import pytest
from debian import RPING, as_nobody, pings
from nohca_lab import builds
from nohca_lab.cache import CHECKOUT
from verbs_check import declared

SUITES = ["bookworm", "trixie"]
EXAMPLES = CHECKOUT / "examples/ci"
WAYS = {
    "archive": "mkdir 'a b'; tar -xf /mnt/dist/*.tar.gz -C 'a b'; PATH=$(echo $PWD/a?b/nohca-*/bin):$PATH\n",
    "wheel": """python3 -m venv --system-site-packages --without-pip venv; . venv/bin/activate
        python $(echo /usr/share/python-wheels/pip-*.whl)/pip install -q --no-index /mnt/dist/*.whl\n""",
}
IN_PATH = "PATH=/mnt/dist/tree/bin:$PATH\n"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("suite", SUITES)
def test_rping_with_debians_rdma_core_and_each_of_conda_forges(dist, suite, way):
    prefixes = {f"conda{release}": conda.rdma_core(release) for release in conda.RELEASES}
    script = WAYS[way] + f"nohca run -- {RPING}\n"
    script += "".join(f"PATH=/mnt/{name}/bin:$PATH nohca run -- {RPING}\n" for name in prefixes)
    output = as_nobody(debian.layers(suite), script, dist=dist, **prefixes)
    assert pings(output) == 3 * (1 + len(prefixes)) and "nohca:" not in output, output


def test_the_machine_needs_no_rdma_core_of_its_own(dist):
    output = as_nobody(debian.without_rdma_core(), IN_PATH + "nohca run /mnt/conda/bin/ibv_devinfo; ! nohca doctor",
                       dist=dist, conda=conda.rdma_core(65))
    assert "PORT_ACTIVE" in output and "libibverbs is not installed" in output


def test_an_unknown_private_abi_is_named(dist):
    output = as_nobody(debian.layers("trixie"), IN_PATH + "nohca run /mnt/conda/bin/ibv_devinfo", check=False,
                       dist=dist, conda=conda.rdma_core(28))
    assert re.search(r"libibverbs.so.1.8.28.9, whose private ABI is 25.*build nohca against it", output)


def test_a_later_release_with_a_known_abi_is_refused(dist):
    script = IN_PATH + """echo 'IBVERBS_1.19 {};' >versions
        cc -shared -o later.so -x c /dev/null -Wl,--version-script=versions
        LD_PRELOAD=$PWD/later.so nohca run ibv_devinfo"""
    assert "serves rdma-core 39 to 65" in as_nobody(debian.layers("trixie"), script, check=False, dist=dist)


@pytest.mark.parametrize("release", [44, *conda.RELEASES])
def test_verbs_check(dist, tmp_path, release):
    """It calls each op and each command, which is what shows that their arguments agree."""
    builds.user_space(["verbs-check"])
    tmp_path.chmod(0o755)
    shutil.copy(builds.USER / "bin/verbs-check", tmp_path)
    names = declared("CHECK") + declared("FAULT_CHECK")
    if release == 44:
        for library in ("libibverbs.so.1", "librdmacm.so.1"):
            shutil.copy(debian.layers("bookworm")[0] / "usr/lib/x86_64-linux-gnu" / library, tmp_path)
    script = IN_PATH + f"""export LD_LIBRARY_PATH=/mnt/work:/mnt/conda/lib:/mnt/dist/tree/lib/nohca
        for name in {' '.join(names)}; do
            nohca run /mnt/work/verbs-check $name seconds=0 || echo "$name FAILED"
        done"""
    output = as_nobody(debian.layers("trixie"), script, dist=dist, work=tmp_path,
                       conda=tmp_path if release == 44 else conda.rdma_core(release))
    assert re.findall(r"(\w+) FAILED", output) == [], output
    assert output.count(" passed\n") == len(names)


@pytest.mark.parametrize("suite", SUITES)
def test_a_program_that_links_libibverbs_statically(dist, suite):
    script = IN_PATH + """link() { cc -g -o program "$@" -l:libibverbs.a -lnl-route-3 -lnl-3; }
        link /mnt/examples/ctest/count-devices.c
        nohca run ./program 0
        /mnt/dist/tree/lib/nohca/static-provider nohca.a
        link /mnt/examples/ctest/count-devices.c -Wl,-u,verbs_provider_nohca nohca.a
        nohca run ./program 1
        echo '#include <infiniband/verbs.h>
            int main(void) { return !ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(0))); }' >leak.c
        link leak.c -Wl,-u,verbs_provider_nohca nohca.a
        nohca run ./program
        ! nohca run --check ./program"""
    output = as_nobody(debian.layers(suite), script, dist=dist, examples=EXAMPLES)
    assert "check leak" in output and "leak.c:2" in output


def test_nothing_needs_more_than_glibc_2_35(dist):
    files = [dist / "tree/bin/nohca", *dist.glob("tree/lib/nohca/*-*.so"), dist / "tree/lib/nohca/libnohca.so.1"]
    text = subprocess.check_output(["readelf", "--dynamic", "--version-info", *files], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))) <= 35 and "GLIBC_ABI" not in text
    assert set(re.findall(r"NEEDED.*\[([\w-]+)", text)) <= {"libc", "libm", "libgcc_s", "ld-linux-x86-64", "libibverbs",
                                                            "libnohca"}


def test_the_pytest_fixture(dist):
    script = WAYS["wheel"] + """cp /mnt/examples/test_rping.py .
        echo '#include <infiniband/verbs.h>
            int main(void) { return !ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(0))); }' >leak.c
        cc -o leak leak.c -libverbs
        cat >test_more.py <<'END'
import subprocess, pytest
def test_a_finding_fails(nohca): subprocess.run("./leak")
def test_a_taken_finding_does_not(nohca):
    subprocess.run("./leak")
    assert {finding["rule"] for finding in nohca.take_findings()} == {"leak"}
@pytest.mark.nohca(devices=3, check=False)
def test_options(nohca):
    assert subprocess.check_output("./leak && ibv_devices", shell=True).count(b"nohca") == 3
def test_no_fault_is_inherited(nohca): assert "loss" not in nohca.command("fault list")
def test_no_fixture_no_device(): assert b"nohca" not in subprocess.run("ibv_devices", capture_output=True).stdout
@pytest.mark.nohca(faults=["los 5%"])
def test_a_bad_fault(nohca): pass
END
        python -m pytest -q -rfE test_rping.py test_more.py || true
        sleep 1; ls /tmp"""
    output = as_nobody(debian.layers("bookworm"), script, dist=dist, examples=EXAMPLES)
    assert re.findall(r"^[A-Z]+ \S+::(\w+)", output, re.M) == ["test_a_finding_fails", "test_a_bad_fault"], output
    assert "1 failed, 6 passed, 1 error" in output and "leak: leak:" in output and "'los'" in output
    assert "\nnohca-" not in output


@pytest.mark.parametrize("way", WAYS)
def test_the_ctest_example(dist, way):
    script = WAYS[way] + "cmake -S /mnt/examples/ctest -B build; cmake --build build; ctest --test-dir build -j3"
    assert "0 tests failed out of 3" in as_nobody(debian.layers("bookworm"), script, dist=dist, examples=EXAMPLES)
