# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Scenario files and stated topologies, as `nohca` reads them."""

import json

import pytest
from hosting import run, shown

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def steps_of(data, status=0):
    with open("plan", "wb") as file:
        file.write(data if isinstance(data, bytes) else data.encode())
    output = run("nohca scenario --json plan", status)
    return output if status else json.loads(output)


def test_a_sentence_gives_a_beginning_and_an_end():
    steps = steps_of("at 5 s rail 1 of guest 2 goes down for 3 s")
    assert [(step["at_ns"], step["begins"]) for step in steps] == [(5e9, True), (8e9, False)]
    assert {(step["guest"], step["rail"], step["fault"]) for step in steps} == {(2, 1, "link-down")}


def test_a_link_flaps():
    steps = steps_of("AT 0 Rail 0 down for 200ms every 1s 3 times  # a comment")
    assert [step["at_ns"] // 10**6 for step in steps] == [0, 200, 1000, 1200, 2000, 2200]


def test_the_seed_decides_times_and_packets():
    one, same, other = (steps_of(f"seed {seed}\nat 1s..9s loss 5 % --direction in") for seed in (1, 1, 2))
    assert one == same and 1e9 <= one[0]["at_ns"] <= 9e9
    assert one[0]["at_ns"] != other[0]["at_ns"] and one[0]["fault"] != other[0]["fault"]
    assert steps_of("at 1s loss 5% --seed 9")[0]["fault"] == "loss 5% --seed 9"


def test_the_manuals_file_as_editors_save_it():
    text = shown("rails.md", "seed 7")
    clean = steps_of(text)
    assert len(clean) > 10
    for saved in (text.encode("utf-8-sig"), text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.strip()):
        assert steps_of(saved) == clean
    assert "UTF-16" in steps_of(text.encode("utf-16"), 2)


@pytest.mark.parametrize("line, complaint", [
    ("after 5s down", "begins with 'at' or 'seed'"),
    ("at 5 down", "'5' is not a time"),
    ("at 5s", "ends before its fault"),
    ("at 9s..5s down", "ends before it begins"),
    ("at 5s rail one down", "rail: 'one'"),
    ("at 5s rail 1 explodes", "'explodes' is not a fault"),
    ("at 5s loss 500%", "not a share"),
    ("at 5s loss 5% --direction up", "not in, out or both"),
    ("at 5s down --peer 192.0.2.1", "takes no --peer"),
    ("at 5s rail 1 crashes", "only a whole guest"),
    ("at 5s down for 2s every 1s 3 times", "shorter 'for'"),
    ("at 5s down for 1s every 2s", "needs a count"),
    ("at 5s down for 1s please", "'please' is too much"),
    ("seed 3", "before the first event"),
])
def test_a_mistake_is_reported_with_its_line(line, complaint):
    output = steps_of(f"at 1s down for 1s\n\n{line}\n", 2)
    assert output.startswith("nohca: plan:3: ") and complaint in output


@pytest.mark.parametrize("text, meant", [
    ("speed=100GbE", "speed=100000M,width=4"), ("Speed=25gb/s, enforce", "speed=25000M,width=1,enforce"),
    ("speed=100G,width=2X", "speed=100000M,width=2"), ("pci=0000:3B:00.0,numa=1", "numa=1,pci=3b:00.0"),
])
def test_a_device_as_people_state_it(text, meant):
    assert run(f"nohca topology '{text}'").strip().endswith(meant)


@pytest.mark.parametrize("texts, complaint", [
    ("speed=1G", "verbs cannot state 1G"), ("speed=25G,width=4", "with width 4"), ("colour=red", "none of"),
    ("name=../x", "not a letter"), ("name=nohca1 ''", "two devices are called"), ("pci=3b", "not an address"),
    ("pci=3b:00.0 pci=3c:00.0", "two apart"), ("numa=0,numa=1", "twice"),
])
def test_a_wrong_device_is_refused(texts, complaint):
    assert complaint in run(f"nohca topology {texts}", 2)
