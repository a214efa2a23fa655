# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`nohca serve --config`: what the file declares, and how its mistakes are reported."""

import grp
import pwd
import shutil
from pathlib import Path

import pytest
from hosting import environment, run, serving, shown
from nohca_lab import builds
from nohca_lab.cache import CHECKOUT

pytestmark = pytest.mark.quick

ADAPTER = '[[adapter]]\nsocket = "a"\n'
MISTAKES = [
    (ADAPTER + "mac = 02:00\n", 3, "not TOML"),
    (ADAPTER + 'socket = "b"\n', 3, "not TOML"),
    ('\n[[adaptor]]\nsocket = "a"\n', 2, "no key 'adaptor'; there are: adapter, uplink"),
    (ADAPTER + "hot-plug = true\n", 3, "[[adapter]] has no key 'hot-plug'"),
    (ADAPTER + '\n[[adapter]]\nmac = "02:00:00:00:00:01"\n', 4, "needs the key socket"),
    (ADAPTER + '[[adapter]]\nsocket = "./a"\n', 4, "/a is given twice"),
    (ADAPTER + '[control]\nsocket = "a"\n', 4, "/a is given twice"),
    (ADAPTER + 'mac = "02:00"\n', 3, "write it as"),
    (ADAPTER + 'mac = "03:00:00:00:00:01"\n', 3, "multicast"),
    (ADAPTER + 'mac = "02:00:00:00:00:0a"\n[[adapter]]\nsocket = "b"\nmac = "02-00-00-00-00-0A"\n', 6, "twice"),
    (ADAPTER + 'owner = "no-such-user"\n', 3, "there is no user 'no-such-user'"),
    (ADAPTER + "group = -1\n", 3, "there is no group '-1'"),
    (ADAPTER + "mode = 680\n", 3, "octal"),
    (ADAPTER + 'mode = "4755"\n', 3, "octal"),
    ("[[adapter]]\nsocket = 5\n", 2, "socket must be a text"),
    ('[[adapter]]\nsocket = "a\\u0000b"\n', 2, "control characters"),
    (f'[[adapter]]\nsocket = "/{"x" * 107}"\n', 2, "107 bytes"),
    ('hot-plug = "yes"\n', 1, "true or false"),
    ("hot-plug = true\nhot_plug = false\n", 2, "twice"),
    ('\nmemory = "1M"\n', 2, "32M or more"),
    ("threads = 0\n", 1, "threads"),
    ('control = "c"\n', 1, "write [control]"),
    ('[[control]]\nsocket = "a"\n[[control]]\nsocket = "b"\n', 4, "one control socket"),
    ("[[uplink]]\n", 1, "listen or connect or tap"),
    ('[[uplink]]\nlisten = "a"\ntap = "b"\n', 3, "a table of their own"),
    ('[[uplink]]\nconnect = "127.0.0.1:0"\n', 2, "HOST:PORT"),
    ('[[uplink]]\nlisten = "127.0.0.1:4792"\nmode = "600"\n', 3, "only for listening at a path"),
    ("".join(f'[[adapter]]\nsocket = "{n}"\n' for n in range(513)), 1026, "at most 512"),
]


def check(directory, text, status=0):
    (directory / "nohca.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return run("nohca serve --config nohca.toml --check", status, directory)


def ownership(path):
    status = Path(path).stat()
    return pwd.getpwuid(status.st_uid).pw_name, grp.getgrgid(status.st_gid).gr_name, status.st_mode & 0o777


@pytest.fixture
def as_service():
    """The start of a command line for a user without privilege, who has /run/nohca."""
    environment()
    for directory in ("/run/nohca", "/etc/nohca"):
        Path(directory).mkdir()
    shutil.chown("/run/nohca", "daemon")
    shutil.copy(builds.SERVER, "/etc/nohca")  # the checkout may be private
    yield "setpriv --reuid daemon --regid daemon --clear-groups"
    for directory in ("/run/nohca", "/etc/nohca"):
        shutil.rmtree(directory)


SERVE = "/etc/nohca/nohca serve --config /etc/nohca/nohca.toml"
WITH_CHOWN = "--inh-caps +chown --ambient-caps +chown"


def test_the_example_runs_as_a_service(as_service):
    shutil.copy(CHECKOUT / "examples/nohca.toml", "/etc/nohca")
    with serving(f"{as_service} {WITH_CHOWN} {SERVE}") as adapters:
        assert [ownership(socket) for socket in adapters] == [("daemon", "kvm", 0o660)] * 2
        assert ownership("/run/nohca/control") == ("daemon", "daemon", 0o600)
        assert run("nohca status --control /run/nohca/control").count("no guest") == 2
    assert "cannot set the group of /run/nohca/vm1.sock" in run(f"{as_service} {SERVE}", 1)
    assert not list(Path("/run/nohca").iterdir())


def test_the_manuals_file_is_served_as_it_says(as_service):
    Path("/etc/nohca/nohca.toml").write_text(shown("serve.md", "[[adapter]]"))
    plan = run(shown("serve.md", "nohca.toml --check"))
    assert "memory 512M\nhot-plug\n" in plan and not list(Path("/run/nohca").iterdir())
    with serving(f"{as_service} {WITH_CHOWN} {SERVE}") as adapters:
        assert all(f"adapter {socket} {mac}\n" in plan for socket, mac in adapters.items())
        assert adapters["/run/nohca/vm2.sock"] == "02:00:00:00:00:02"
        assert ownership("/run/nohca/vm2.sock") == ("nobody", "daemon", 0o600)
        assert Path("/run/nohca/hub").is_socket()


def test_the_file_means_what_the_options_do(tmp_path):
    uplinks = '[[uplink]]\nlisten = "hub"\n[[uplink]]\nconnect = "[::1]:4792"\n[[uplink]]\ntap = "t0"\n'
    options = f"{tmp_path}/a --listen {tmp_path}/hub --connect [::1]:4792 --tap t0 --capture {tmp_path}/c --memory 64"
    plan = check(tmp_path, f'capture = "c"\nmemory = 64\n{ADAPTER}{uplinks}')
    assert plan == run(f"nohca serve --check {options}") and plan.count("\n") == 6
    assert plan == run(f"nohca serve --check --config {tmp_path}/nohca.toml", cwd="/")


def test_other_spellings_mean_the_same(tmp_path):
    clean = "hot-plug = true\n" + ADAPTER + 'mode = "0640"\ngroup = "root"\n'
    plan = check(tmp_path, clean)
    assert "/a 0640 group 0\n" in plan
    changes = [("\n", "\r\n"), ("hot-plug", "\ufeffHot_Plug"), ("[[adapter]]", "[adapter]"), ('"root"', "0")]
    for old, new in changes + [('"0640"', mode) for mode in ("640", "0o640", "'640'")]:
        assert check(tmp_path, clean.replace(old, new)) == plan, new


@pytest.mark.parametrize("text, line, cause", MISTAKES, ids=[cause for _, _, cause in MISTAKES])
def test_a_mistake_is_reported_with_its_line(tmp_path, text, line, cause):
    complaint = check(tmp_path, text, 2)
    assert complaint.startswith(f"nohca: nohca.toml:{line}: ") and cause in complaint
    assert complaint.count("nohca.toml") == complaint.count("\n") == 1


def test_a_file_that_is_of_no_use_is_named(tmp_path):
    assert "nothing to serve" in check(tmp_path, "# later\n", 2)
    assert "UTF-8" in check(tmp_path, ADAPTER.encode("utf-16"), 2)
    assert "more than 1048576 bytes" in check(tmp_path, ADAPTER + "#" * 2**20, 1)
    assert "none: No such file" in run("nohca serve --config none", 1, tmp_path)
    assert "Is a directory" in run("nohca serve --config .", 1, tmp_path)


def test_addresses_outlast_a_restart_and_differ_between_hosts(tmp_path):
    (tmp_path / "nohca.toml").write_text(ADAPTER + '[[adapter]]\nsocket = "b"\n')

    def addresses(machine_id, name):
        host = f"mount -t tmpfs none /etc; echo {machine_id} >/etc/machine-id; hostname {name}"
        with serving(f"unshare --mount --uts sh -ec '{host}; exec nohca serve --config nohca.toml'", tmp_path) as macs:
            return list(macs.values())

    first = addresses("1" * 32, "one")
    assert addresses("1" * 32, "renamed") == first
    assert len({*first, *addresses("1" * 31 + "2", "one"), *addresses("", "one"), *addresses("", "two")}) == 8
