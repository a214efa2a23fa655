# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The tables of provider/any_release.c, against the libraries and the public headers of each release."""

import re
import subprocess

import conda
import pytest
from nohca_lab.cache import CHECKOUT

LATER_OPS = re.findall(r"^ +OP\((\w+), (\w+), (\w+)\)", (CHECKOUT / "provider/any_release.c").read_text(), re.MULTILINE)


def output_of(*command):
    return subprocess.check_output(command, text=True)


def library(release):
    return conda.rdma_core(release) / "lib/libibverbs.so.1"


def ops_of(release):
    """libibverbs has a verbs_context_ops of its own, whose functions are named after the members."""
    symbols = re.findall(r"^(\w+) (\w+) \w (\w+)$", output_of("nm", "-S", library(release)), re.MULTILINE)
    names = {int(address, 16): name for address, _, name in symbols}
    ((start, size),) = [(int(at, 16), int(size, 16)) for at, size, name in symbols if name == "verbs_dummy_ops"]
    pointers = re.findall(r"^(\w+) +\w+ R_X86_64_RELATIVE +(\w+)", output_of("readelf", "-rW", library(release)), re.M)
    targets = {int(place, 16): int(target, 16) for place, target in pointers}
    return [names[targets[place]] for place in range(start, start + size, 8)]


def gained(release):
    exported = set(re.findall(r" T (\w+)", output_of("nm", "-D", library(release))))
    return [entry for entry in LATER_OPS if entry[0] in exported]


def sizes(release, tmp_path, *structures):
    source = "#include <infiniband/verbs.h>\n#include <stdio.h>\nint main(void) {"
    source += "".join(f'printf("%zu ", sizeof(struct {name}));' for name in structures) + "}"
    subprocess.run(["cc", f"-I{conda.rdma_core(release)}/include", "-o", tmp_path / "sizes", "-xc", "-"], input=source,
                   text=True, check=True)
    return [*map(int, output_of(tmp_path / "sizes").split())]


@pytest.mark.parametrize("release", conda.RELEASES)
def test_the_ops_stand_where_the_table_says(release):
    expected = []
    for op in ops_of(56):
        expected += [name.split("ibv_")[1] for name, before, _ in gained(release) if before == op] + [op]
    assert ops_of(release) == expected


def test_the_newest_has_them_all():
    assert gained(conda.RELEASES[-1]) == LATER_OPS != []


@pytest.mark.parametrize("release", conda.RELEASES)
def test_only_the_context_has_grown(release, tmp_path):
    embedded = ["ibv_context", "ibv_device", "ibv_pd", "ibv_td", "ibv_mr", "ibv_mw", "ibv_dm", "ibv_ah", "ibv_xrcd",
                "ibv_cq_ex", "ibv_qp_ex", "ibv_srq", "ibv_wq", "ibv_rwq_ind_table", "ibv_flow"]
    context, *others = sizes(56, tmp_path, "verbs_context", *embedded)
    growth = 8 * sum(in_context == "true" for _, _, in_context in gained(release))
    assert sizes(release, tmp_path, "verbs_context", *embedded) == [context + growth, *others]


def test_no_import_has_an_older_twin(dist):
    """For a symbol that asks for no version, the dynamic linker would take that of IBVERBS_1.0."""
    imports = set(output_of("nm", "-Duj", dist / "tree/lib/nohca/libnohca.so.1").split())
    twins = set(re.findall(r" (\w+)@IBVERBS_1.0", output_of("nm", "-D", library(conda.RELEASES[-1]))))
    assert "ibv_query_gid" in twins and "ibv_cmd_reg_mr" in imports and not imports & twins
