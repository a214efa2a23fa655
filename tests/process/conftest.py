# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each test gets a container: its own network, /tmp and processes, in which it is nobody."""

import pytest
from container import Container, join_by_cable
from nohca_lab import builds


@pytest.fixture(scope="session")
def built():
    builds.user_space(["nohca", "preload", "provider", "verbs-check", "mistakes", "checker-cases",
                       "perftest-listen-early"])


@pytest.fixture
def box(built):
    with Container() as container:
        yield container
        assert container.is_clean(), container.shell("ls /tmp/nohca-*; ps ax", check=False).stdout


@pytest.fixture
def two_boxes(box):
    with Container() as other:
        join_by_cable(box, other)
        yield box, other
