# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The `lab` fixture. Tests that ask for the same options run together and share one boot."""

import shlex
import time
from contextlib import contextmanager

import pytest
from harness import Lab
from nohca_checks.results import OVERHEAD
from nohca_lab import options, sandbox
from nohca_lab.report import LabError

LAST_OF_ITS_BOOT = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--lab", metavar="OPTIONS", help="boot every test's guests with these options instead of its own")


def pytest_configure():
    if not sandbox.is_inside():
        raise pytest.UsageError("run these tests in the lab: scripts/lab exec -- pytest tests/guest")


def pytest_generate_tests(metafunc):
    if "lab" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("lab")
        override = metafunc.config.getoption("--lab", None)
        if override is not None or not marker:
            variants = [variant(override or "")]
        else:
            variants = [*map(variant, marker.args)]
            variants += [variant(arguments, pytest.mark.full) for arguments in marker.kwargs.get("full", [])]
        metafunc.parametrize("lab", variants, indirect=True)


def variant(arguments, *marks):
    name = ",".join(arguments.replace("--", "").split()) or "default"
    kernel = options.parse(["run", *shlex.split(arguments), "true"]).kernel
    return pytest.param(arguments, id=name, marks=[pytest.mark.group(f"guests {name}", kernels=[kernel]), *marks])


@contextmanager
def overhead(item, name):
    started = time.monotonic()
    yield
    item.user_properties.append((OVERHEAD + name, time.monotonic() - started))


def boot_of(item):
    return item.callspec.params["lab"] if "lab" in getattr(item, "fixturenames", ()) else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (boot_of(item) is not None, boot_of(item) or ""))
    for item, following in zip(items, [*items[1:], None]):
        item.stash[LAST_OF_ITS_BOOT] = boot_of(item) != boot_of(following)


@pytest.fixture(scope="session")
def boots():
    """By options: the running lab, or why it would not boot."""
    labs = {}
    yield labs
    for lab in labs.values():
        if isinstance(lab, Lab):
            lab.close()


@pytest.fixture
def lab(request, boots):
    if request.param not in boots:
        try:
            with overhead(request.node, "boot"):
                boots[request.param] = Lab(request.param)
        except LabError as error:
            boots[request.param] = str(error)
    lab = boots[request.param]
    if not isinstance(lab, Lab):
        pytest.fail(lab, pytrace=False)
    yield lab
    if not lab.reusable or request.node.stash[LAST_OF_ITS_BOOT]:
        boots.pop(request.param).close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A kernel report fails the test that caused it. After any failure the next test gets new guests."""
    lab = item.funcargs.get("lab")
    if lab is None:
        return (yield)

    def check_logs():
        used = any(node.commands for node in lab.nodes)
        last = not lab.reusable or item.stash[LAST_OF_ITS_BOOT]
        lab.stop_commands()
        if last:
            with overhead(item, "leak scan"):
                lab.cluster.check_kernel_logs(scan_for_leaks=True)
        elif used:
            lab.cluster.check_kernel_logs(scan_for_leaks=False)

    try:
        try:
            result = yield
        except pytest.skip.Exception:
            check_logs()
            raise
        check_logs()
        return result
    except pytest.skip.Exception:
        raise
    except BaseException as error:
        lab.reusable = False
        for report in lab.cluster.kernel_reports():
            error.add_note(report)
        raise
