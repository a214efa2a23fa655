# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a programmer in a guest is told: explanations, the view inside, gdb and Valgrind."""

import json
import re
import time

import pytest
import verbs_check
from mistakes import FOR_THE_CHECKER, FOR_THE_SHUFFLE, MISTAKES, ONLY_ON_RECORD, WITH_A_FIX
from nohca_lab import builds
from nohca_lab.cache import CHECKOUT
from verbs_check import ONE_CPU

pytestmark = pytest.mark.lab(*ONE_CPU)


@pytest.fixture(scope="module", autouse=True)
def mistakes():
    builds.user_space(["mistakes"])


def records(output):
    return [json.loads(line) for line in output.splitlines()]


def test_each_explanation_names_the_real_cause(lab):
    sources = (CHECKOUT / "examples/mistakes").glob("*.cpp")
    assert {*MISTAKES, *WITH_A_FIX, "helper"} == {path.stem for path in sources}
    runs = {name: lab[1].run(f"echo $$; NOHCA_EXPLAIN=1 exec mistake-{name}", check=False) for name in MISTAKES}
    on_record = records(lab[1].run("nohca why --json").stdout)

    wrong = []
    for name, (symptom, cause) in MISTAKES.items():
        run = runs[name]
        why = "\n".join(record["text"] for record in on_record if record["pid"] == int(run.stdout.split()[0]))
        told = [why] if name in ONLY_ON_RECORD else [why, run.stderr]
        if run.status != 1 or symptom not in run.stdout or not all(re.search(cause, text, re.M) for text in told):
            wrong.append(f"{run}nohca why:\n{why}")
    assert not wrong, "\n\n".join(wrong)


def test_the_checker_and_the_shuffle_work_on_this_board(lab):
    node = lab[1]
    # With a real adapter beside the program, the others may also fail before the checker has its say.
    for name in ("leaked-region", "refilled-buffer", "poll-then-arm", "unmapped-buffer", "stale-ah"):
        run = node.run(f"NOHCA_CHECK=1 mistake-{name}", check=False)
        assert run.status != 0 and f"nohca: check {FOR_THE_CHECKER[name][0]}: " in run.stderr, run
        assert f"{name}.cpp:" in run.stderr
    node.run("nohca fault set shuffle 10ms")
    try:
        for name in ("read-before-completion", "flag-in-relaxed-region", "queue-by-luck"):
            assert FOR_THE_SHUFFLE[name] in node.run(f"! mistake-{name}").stdout
            assert node.run(f"NOHCA_CHECK=1 mistake-{name} --fixed").stderr == ""
        rping = f"NOHCA_CHECK=1 rping -a {node.ipv4} -C 10 -V"
        lab.pair(f"{rping} -s", f"{rping} -c", port=None)
    finally:
        node.run("nohca fault clear")


def test_a_memlock_limit_is_named(lab):
    limited = "prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups"
    for verb, options in (("ibv_create_cq", "--rx-depth 4096"), ("ibv_reg_mr", "--size 100000")):
        refused = lab[1].run(f"cd /; ! NOHCA_EXPLAIN=1 {limited} ibv_rc_pingpong -g 1 {options}")
        told = rf"{verb} failed \(Cannot allocate memory\): \d+ more bytes.*memlock limit \(ulimit -l\) is 65536"
        assert re.search(told, refused.stderr) and re.search(told, lab[1].run("nohca why --last 1").stdout)


def test_rdma_cm_is_explained_and_an_ordinary_connection_is_no_trouble(lab):
    node, started = lab[2], time.monotonic()
    rping = f"rping -a {lab[1].ipv4} -C 3"
    lab.pair(f"{rping} -s", f"{rping} -c", port=None)
    lab.pair("ucmatose", f"ucmatose -s {lab[1].ipv4}", port=None)
    lab.perftest_by_rdma_cm("ib_send_bw -R -F --iters 50", lab[1].ipv4)
    lab.run(f"sleep 1.1; nohca why --check --since {time.monotonic() - started:.3f}")

    node.run(f"! {rping} -c -p 7001; ! udaddy -s {lab[1].ipv4}")
    for port in (7001, 7174):
        assert f"to {lab[1].ipv4} port {port} was rejected by the peer: nothing listens" in node.run("nohca why").stdout
        assert f"from {node.ipv4} to port {port} was rejected here" in lab[1].run("nohca why").stdout

    lab[1].run("nohca fault set partition")
    node.run(f"! timeout 3 {rping} -c -p 7003")
    lab[1].run("nohca fault clear")
    assert "port 7003 is not answered" in node.run("! nohca why --check").stdout


def test_the_provider_is_silent_unless_asked(lab):
    assert lab[1].run("! mistake-write-past-region").stderr == ""
    assert "NOHCA_EXPLAIN is 'maybe'" in lab[1].run("! NOHCA_EXPLAIN=maybe mistake-write-past-region").stderr


def test_users_see_only_their_own_and_set_no_faults(lab):
    node = lab[1]

    def as_user(uid, command):
        return node.run(f"cd /tmp; setpriv --reuid {uid} --regid {uid} --clear-groups {command}", check=False)

    node.run(f"cp {builds.USER}/bin/mistake-other-pd {builds.USER}/bin/mistake-no-remote-write /tmp")
    as_user(1000, "./mistake-other-pd")
    as_user(1001, "./mistake-no-remote-write")
    assert [record["uid"] for record in records(as_user(1000, "nohca why --json").stdout)] == [1000]
    assert {1000, 1001} <= {record["uid"] for record in records(node.run("nohca why --json").stdout)}
    assert json.loads(as_user(1000, "nohca status --json").stdout)["adapters"][0]["qps"] == []

    for command in ("set link-down", "clear"):
        refused = as_user(1000, f"nohca fault {command}")
        assert (refused.status, refused.stderr) == (1, "nohca: changing faults takes root, or CAP_NET_ADMIN\n")


def test_status_and_top_show_a_programs_qps(lab):
    node = lab[1]
    holder = node.start(verbs_check.command("hold_objects"))
    holder.wait_for_output("\n")
    pid, one, other = map(int, re.match(r"holding (\d+) (\d+) (\d+)", holder.stdout).groups())

    (adapter,) = json.loads(node.run("nohca status --json").stdout)["adapters"]
    assert (adapter["name"], adapter["state"], adapter["link_up"]) == (node.device(), "running", True)
    qps = {qp["qp"]: (qp["peer_qp"], qp["state"], qp["sent_bytes"]) for qp in adapter["qps"] if qp["pid"] == pid}
    assert qps == {one: (other, "RTS", 10_000), other: (one, "RTS", 0)}
    (shown,) = (qp for qp in adapter["qps"] if qp["qp"] == one)
    assert (shown["retry_cnt"], shown["timeout_ns"], shown["recv_cq"]["armed"]) == (7, 4096 << 18, "no")
    assert re.search(rf"^ +{one} +RC +RTS +{pid} +{other}@{node.ipv4} ", node.run("nohca top -n 1 -i 1ms").stdout, re.M)


# gdb cannot tell one board from the other, and starts slowly under emulation.
@pytest.mark.lab("")
def test_tracepoints_show_commands_and_events(lab):
    trace = lab[1].run(f"""mount -t tracefs tracefs /sys/kernel/tracing; cd /sys/kernel/tracing
        echo 1 >events/nohca/enable; {verbs_check.command("xrc_domains_are_kept_apart")}; echo 0 >events/nohca/enable
        cat trace; cd; umount /sys/kernel/tracing""").stdout
    assert len(re.findall(r"nohca_command: device=nohca0 opcode=0x60 errno=0 ns=[1-9]", trace)) == 2
    assert re.search(r"nohca_event: device=nohca0 vector=0 type=qp_request_error object=[1-9]", trace)


@pytest.mark.lab("", full=["--adapter soft"])
def test_gdb_stops_at_the_first_error_with_the_providers_symbols(lab):
    run = lab[1].run("NOHCA_STOP=1 gdb -nx -batch -ex run -ex backtrace mistake-write-past-region")
    assert "ends 96 bytes past" in run.stderr and re.search(r"its entry:( [0-9a-f]{2}){32}$", run.stderr, re.M)
    assert "received signal SIGTRAP" in run.stdout and "completion:" not in run.stdout
    assert re.search(r"\(cq=.* at \S*provider/poll.cpp:\d+", run.stdout), str(run)
    assert re.search(r"main \(\) at \S*write-past-region.cpp:\d+", run.stdout)


# The soft board adds a system call to what the provider does on the PCI board.
@pytest.mark.lab(full=["--adapter soft"])
def test_a_correct_program_is_clean_under_valgrind(lab):
    check = verbs_check.command("fills_fresh_heap")
    # libibverbs keeps its list of devices by inner pointers, which count as possible leaks.
    leaks = "--leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite"
    run = lab[1].run(f"valgrind --quiet --error-exitcode=9 {leaks} --read-inline-info=no {check}")
    assert (run.stdout, run.stderr) == ("fills_fresh_heap passed\n", "")
