# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The checker: what it finds, what it leaves alone, and how it says so."""

import json
import re

import pytest
from container import ADDRESS
from mistakes import FOR_THE_CHECKER, WITH_A_FIX
from verbs_check import declared

quick = pytest.mark.quick

CAUGHT = 66
CORNERS = {
    "destroyed-twice": ("use-after-destroy", "an MR is used"),
    "destroyed-qp": ("use-after-destroy", r"QP \d+ is used"),
    "destroyed-cq": ("use-after-destroy", r"CQ \d+ is used"),
    "stale-lkey": ("use-after-destroy", "an MR is used"),
    "arms-and-only-waits": ("lost-wakeup", "polled, armed and waited for"),
    "changed-in-batch": ("buffer-changed", "the write with wr_id 1 .* 333 bytes"),
    "changed-at-other-iova": ("buffer-changed", "64 bytes"),
    "srq-with-one-buffer": ("buffer-reused", "wr_id 1 on an SRQ.* wr_id 2 on an SRQ"),
    "orphan-on-live-qp": ("buffer-deregistered", "with a receive whose MR"),
    "tagged-orphan": ("buffer-deregistered", "an SRQ is still in use, with a receive whose MR"),
    "freed-device-memory": ("use-after-destroy", "device memory is used"),
    "destroyed-with-events": ("unacked-events", "waits for ever"),
    "closed-with-objects": ("leak", "a PD .* its device is closed"),
}
CORRECT = ["posts-until-refused", "orphan-at-teardown", "cancels", "ends-after-the-answer", "arms-and-then-asks",
           "has-one-place-for-grhs", "takes-turns-under-a-lock", "has-a-child", "cleans-up-in-a-destructor",
           "deletes-its-tag-first"]
PINGPONG = "ibv_rc_pingpong -g 1 -n 5"


def findings(result):
    return re.findall(r"^nohca: check ([a-z-]+): (.*)", result.stderr, re.M)


def checked(box, script):
    return box.run(script, "--check", check=False)


@quick
def test_each_mistake_passes_on_a_plain_adapter_and_each_fix_is_clean(box):
    box.run("; ".join(f"mistake-{name}" for name in WITH_A_FIX))
    box.run("; ".join(f"mistake-{name} --fixed" for name in WITH_A_FIX), "--check")


@pytest.mark.parametrize("name", FOR_THE_CHECKER)
def test_a_mistake_is_found_with_its_source_line(box, name):
    rule, sentence = FOR_THE_CHECKER[name]
    result = checked(box, f"mistake-{name}")
    assert result.returncode == CAUGHT, result
    assert any(found == rule and re.search(sentence, text) for found, text in findings(result)), result.stderr
    assert re.search(rf"#\d \w+.* /.*/{name}.cpp:\d+", result.stderr) and "  fix: " in result.stderr


@pytest.mark.parametrize("name", CORNERS)
def test_a_corner_of_a_rule(box, name):
    result = checked(box, f"checker-cases {name}")
    ((rule, text),) = findings(result)
    assert result.returncode == CAUGHT and rule == CORNERS[name][0] and re.search(CORNERS[name][1], text), result


@quick
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_neighbour_of_a_rule(box, name):
    box.run(f"checker-cases {name}", "--check")


@quick
@pytest.mark.parametrize("name", [*declared(files="tags"), "paged_regions_serve_each_operation",
                                  "cq_that_ignores_overruns_goes_on", "memfd_stands_in_for_a_dmabuf"])
def test_a_correct_use_of_a_rarer_verb(box, name):
    box.run(f"verbs-check {name}", "--check")


@quick
def test_a_stack_that_is_known_again_is_the_right_one(box):
    result = checked(box, "checker-cases two-callers")
    assert f"checker_cases.cpp:{result.stdout}" in result.stderr.partition("noticed at")[0]


@quick
def test_a_program_keeps_its_own_failure_and_need_not_clean_up(box):
    result = checked(box, "checker-cases fails-by-itself")
    assert result.returncode == 3 and not result.stderr


def test_other_faults_and_an_exit_in_a_signal_handler_are_the_programs(box):
    crash = "ulimit -c 0; checker-cases crashes-with-a-handler-for-once || kill -l $?"
    assert checked(box, crash).stdout == "once\nSEGV\n"
    assert checked(box, "NOHCA_CHECK_STATUS=0 verbs-check a_signal_handler_may_exit_in_a_poll").returncode == 0


@quick
def test_repeats_are_counted_and_written_as_json(box):
    result = checked(box, "NOHCA_CHECK_JSON=found.json NOHCA_CHECK_STATUS=0 mistake-leaked-region; cat found.json")
    finding, *_, count = (record for record in map(json.loads, result.stdout.splitlines()) if record["finding"] == 1)
    assert result.returncode == 0 and "finding 1, leak: 10 times" in result.stderr
    assert (finding["rule"], finding["text"] + ".") == findings(result)[0] and count["count"] == 10
    assert any(frame["function"] == "main" for frame in finding["stacks"][0]["frames"])


@pytest.mark.parametrize("text", [
    "buffer-changed:main", "*:mistake-refilled-*", "buffer-changed:End::post", "buffer-changed:helper.cpp",
    r"\xef\xbb\xbf# ours\r\n\r\n  Buffer_Changed : */mistakes/refilled-buffer.cpp  # known\r\n",
    r"leak:x\rbuffer-changed:main\r",
])
def test_a_suppression(box, text):
    box.run(f"printf '{text}' >list; NOHCA_CHECK_SUPPRESS=list mistake-refilled-buffer", "--check")


@quick
@pytest.mark.parametrize("text", ["leak:main", "buffer-changed:mai", "# buffer-changed:main"])
def test_a_suppression_of_something_else(box, text):
    assert checked(box, f"echo '{text}' >list; NOHCA_CHECK_SUPPRESS=list mistake-refilled-buffer").returncode == CAUGHT


@quick
@pytest.mark.parametrize("setting, message", [
    ("NOHCA_CHECK=maybe", "NOHCA_CHECK is 'maybe'"),
    ("NOHCA_CHECK_STATUS=256", "not a number from 0 to 255"),
    ("NOHCA_CHECK_JSON=/etc/found", "cannot write findings to /etc/found: Permission denied"),
    ("NOHCA_CHECK_SUPPRESS=missing", "cannot read the suppressions in missing: No such file"),
    ("NOHCA_CHECK_SUPPRESS=/tmp", "Is a directory"),
    ("NOHCA_CHECK_SUPPRESS=/dev/zero", "line 1: it has a zero byte"),
    (r"printf 'leak:a\r\nleek:b' >list; NOHCA_CHECK_SUPPRESS=list", "list, line 2: it starts with neither"),
    ("echo leak >list; NOHCA_CHECK_SUPPRESS=list", "line 1: it is not RULE:PATTERN"),
])
def test_a_bad_setting_is_named(box, setting, message):
    result = checked(box, f"{setting} mistake-refilled-buffer --fixed")
    assert result.returncode == 1 and message in result.stderr


@quick
def test_idioms_are_reported_on_request(box):
    result = checked(box, f"export NOHCA_CHECK_IDIOMS=1; pair 18515 '{PINGPONG} || true' '{PINGPONG} 127.0.0.1'")
    assert result.returncode == CAUGHT and {rule for rule, _ in findings(result)} == {"buffer-reused"}


@pytest.mark.parametrize("port, program, address", [
    (18515, "ib_write_bw -F -D 1", "127.0.0.1"),
    (47592, "fi_pingpong -p verbs -e dgram -c -I 5 -S 64", ADDRESS),
    ("cm", "cmtime -c 3", "-s 127.0.0.1"),
])
def test_more_idioms(box, port, program, address):
    box.run(f"pair {port} '{program}' '{program} {address}'", "--check")


@quick
def test_it_stops_for_a_debugger(box):
    assert checked(box, "ulimit -c 0; NOHCA_STOP=1 mistake-refilled-buffer || kill -l $?").stdout == "TRAP\n"


@quick
def test_dma_on_unmapped_memory_is_named_before_the_crash(box):
    result = box.shell("ulimit -c 0; nohca run --check --seeds 20 mistake-unmapped-buffer", check=False)
    assert findings(result)[0][0] == "buffer-unmapped" and "crashed with SIGSEGV" in result.stderr


# The checker lets a queue take more than it reports.
@pytest.mark.parametrize("name", [name for name in declared("CHECK") if name != "granted_capacities_are_all_usable"])
def test_it_follows_every_verb(box, name):
    """These misuse verbs on purpose, so all that they show is that the checker changes no outcome."""
    script = f"echo '*:*' >list; NOHCA_CHECK_SUPPRESS=list verbs-check {name} seconds=1"
    assert box.run(script, "--check").stdout.endswith(f"{name} passed\n")


@pytest.mark.parametrize("sanitizer, verdicts", [
    ("address", {"read-before-completion": "use-after-poison"}),
    ("thread", {"read-before-completion": "data race.*Previous write.*End::post",
                "refilled-buffer": "data race.*Previous read.*End::post"}),
], ids=["asan", "tsan"])
def test_a_sanitizer_catches_the_very_access(box, sanitizer, verdicts):
    compiler = f"g++ -std=c++20 -g -fsanitize={sanitizer}"
    box.shell(f"{compiler} -c src/examples/mistakes/helper.cpp")
    # The examples never free their buffers.
    start = "ASAN_OPTIONS=detect_leaks=0 setarch -R"
    for name, verdict in verdicts.items():
        box.shell(f"{compiler} src/examples/mistakes/{name}.cpp helper.o -o program -libverbs")
        errors = checked(box, f"{start} ./program").stderr
        assert re.search(verdict, errors, re.S) and f"{name}.cpp:" in errors, errors
        for faults in ("", "--fault shuffle"):
            assert box.run(f"{start} ./program --fixed", f"--check {faults}").stderr == ""
