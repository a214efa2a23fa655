# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Divides the selected tests into groups, which scripts/test runs side by side."""

import json
from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--plan", type=Path, metavar="FILE", help="write the groups of the selected tests as JSON")


def pytest_collection_finish(session):
    """A test's `group` marker names its group and the kernels that it boots. Without one, its file is the group."""
    if not (plan := session.config.getoption("--plan")):
        return
    groups = {}
    for item in session.items:
        marker = item.get_closest_marker("group")
        name = marker.args[0] if marker and marker.args else item.nodeid.partition("::")[0]
        needs_tools = item.get_closest_marker("tools") is not None
        name += " with tools" * needs_tools
        group = groups.setdefault(name, {"name": name, "tests": [], "kernels": [], "needs_tools": needs_tools})
        group["tests"].append(item.nodeid)
        group["kernels"] = sorted({*group["kernels"], *(marker.kwargs.get("kernels", []) if marker else [])})
    plan.write_text(json.dumps(list(groups.values()), indent=1))
