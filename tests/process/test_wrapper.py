# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`nohca run` as a wrapper: what passes through, who meets whom, and what is left."""

import pytest
from container import finish, under_run

pytestmark = pytest.mark.quick

SERVER, CLIENT = "rping -s -C 3 -V", "rping -c -C 3 -V -a 127.0.0.1"
FLOOD = "ibv_rc_pingpong -e -g 1 -n 1000000000"


def test_status_signals_and_words_pass_through(box):
    assert box.run("exit 42", check=False).returncode == 42
    signalled = """nohca run sleep 100 & await 'pgrep -fx "sleep 100" >/dev/null'
        kill -USR1 $!; wait $! || kill -l $?"""
    assert box.shell(signalled).stdout == "USR1\n"
    words = ["[a,b]", "", "--", "--help", "$(false)", "status"]
    assert box.shell('nohca run printf "<%s>" "$@"', *words).stdout == "".join(f"<{word}>" for word in words)
    assert box.shell("echo typed | nohca run cat").stdout == "typed\n"
    assert box.shell("script -qec 'nohca run tty' /dev/null").stdout.startswith("/dev/pts/")


def test_a_program_without_rdma_gets_no_thread_and_no_descriptor(box):
    look = "sh -c 'ls /proc/$$/fd; umask; ulimit -n; exec grep -E \"^(Threads|Sig(Blk|Ign|Cgt))\" /proc/self/status'"
    assert box.shell(f"nohca run {look}").stdout == box.shell(f"env {look}").stdout


def test_an_existing_preload_stays_and_nesting_adds_nothing(box):
    preloads = box.shell("LD_PRELOAD=libm.so.6 nohca run nohca run printenv LD_PRELOAD").stdout
    assert preloads == "libm.so.6:/tmp/src/build/user/lib/libnohca-run.so\n"


@pytest.mark.parametrize("line, status, message", [
    ("nohca run", 2, "COMMAND is required"),
    ("nohca run no-such-program", 127, "no-such-program: No such file"),
    ("nohca run /etc/passwd", 126, "Permission denied"),
    ("nohca run --fault 'loss 200%' true", 2, "loss"),
    ("nohca run --fault 'loss 1% --colour' true", 2, "--colour"),
    ("nohca run --fabric '' true", 2, "needs the name of a directory"),
    ("nohca run --fabric /etc/passwd true", 1, "is not a directory"),
    ("nohca run --fabric /etc true", 1, "belongs to another user"),
    ("nohca run --fabric /no/such/place true", 1, "cannot make /no/such/place"),
    (f"nohca run --fabric {'x' * 120} true", 2, "has 1 to 107 bytes"),
    ("mkdir -m 777 open; nohca run --fabric open true", 1, "other users can write"),
    ("nohca run /usr/sbin/ldconfig --version", 0, "is linked statically"),
    ("nohca run mount --version", 0, "is setuid"),
    ("mkdir bin lib; cp src/build/user/bin/nohca bin; touch lib/libnohca-run.so; bin/nohca run true", 1, "provider is"),
    ("nohca why", 1, "no nohca run is at work"),
])
def test_the_cause_is_named(box, line, status, message):
    result = box.shell(line, check=False)
    assert result.returncode == status and message in result.stderr


def test_separate_commands_meet_on_the_default_fabric_alone(box):
    server = box.start(under_run(), SERVER)
    box.run("await listens_by_rdma")
    assert box.run(CLIENT, "--fabric private", check=False).returncode != 0
    assert box.shell(f"nohca run {CLIENT}", user=1000, check=False).returncode != 0
    intruder = box.shell("nohca run --fabric /tmp/nohca-65534 true || ls /tmp/nohca-65534", user=1000, check=False)
    assert "belongs to another user" in intruder.stderr and "Permission denied" in intruder.stderr
    box.run(CLIENT)
    finish(server)
    box.shell("await '! ls private'")


def test_a_fabric_leaves_the_users_files_and_directory(box):
    box.shell("mkdir mine; echo kept >mine/root; nohca run --fabric mine ibv_devinfo")
    box.shell("await '[ \"$(ls mine)\" = root ]'")


def test_commands_that_start_and_end_at_once_all_find_a_hub(box):
    loop = "for round in {1..10}; do nohca run ibv_devinfo -d nohca0; done"
    assert box.shell(f"for job in 1 2 3 4; do {loop} & done; wait").stdout.count("PORT_ACTIVE") == 40


def test_a_command_finds_nothing_of_one_that_ended_before_a_slow_hub_noticed(box):
    assert box.shell("""nohca run --fault link-down pkill -STOP -x nohca
        nohca run nohca fault list & sleep 0.2; pkill -CONT -x nohca; wait $!""").stdout == ""


def test_the_hub_has_left_the_job_before_the_command_starts(box):
    """Else a terminal that closes, or a signal to the job, ends the hub under the fabric's other commands."""
    job = f"LD_PRELOAD={box.slow_down('setsid')} setsid --wait nohca run sh -c 'kill -KILL 0'"
    assert box.shell(f"{job} || kill -l $?").stdout == "KILL\n"
    assert box.is_clean()


def test_no_hub_stays_for_a_command_that_was_killed_while_starting_it(box):
    killer = box.library("killer", """#include <signal.h>
        #include <string.h>
        #include <unistd.h>
        __attribute__((constructor)) void orphan_the_hub(int count, char **words) {
            if (strcmp(words[1], "hub") == 0)
                for (int parent = getppid(); getppid() == parent;)
                    kill(parent, SIGKILL);
        }""")
    assert box.shell(f"LD_PRELOAD={killer} nohca run true || kill -l $?").stdout == "KILL\n"
    assert box.is_clean()


def test_a_child_that_outlives_the_command_has_the_device(box):
    box.shell("""nohca run bash -c '(await "[ -e go ]"; ibv_devinfo >seen) &'
        await '! pgrep -x nohca'; touch go; await 'grep -s PORT_ACTIVE seen'""")


def test_a_child_that_starts_as_the_command_ends_has_the_device(box):
    loop = "for round in {1..20}; do nohca run sh -c 'ibv_devinfo -d nohca0 &' | cat; done"
    assert box.shell(loop).stdout.count("PORT_ACTIVE") == 20


def test_a_killed_hub_kills_the_device_and_the_next_command_has_another(box):
    output = box.run(f"""stdbuf -oL ibv_asyncwatch >events & await 'grep -s FD events'
        pkill -KILL -x nohca; await 'grep DEVICE_FATAL events'; kill $!
        nohca run bash -ec "pair cm '{SERVER}' '{CLIENT}'" """)
    assert "the fabric's hub has ended" in output.stderr


def test_a_killed_process_disconnects_its_peer(box):
    output = box.run("""rping -s & await listens_by_rdma; rping -c -a 127.0.0.1 & await has_connected
        kill -KILL $!; wait %1 || true""")
    assert "server DISCONNECT EVENT" in output.stderr


def test_a_stopped_process_delays_only_its_peer(box):
    # Its peer would run out of retries in 0.6 s.
    box.run(f"""{FLOOD} & stopped=$!; await listens 18515; {FLOOD} 127.0.0.1 & peer=$!; await has_connected
        kill -STOP $stopped; pair cm '{SERVER}' '{CLIENT}'; sleep 1.5; nohca status
        kill -CONT $stopped; sleep 0.1; nohca why --check; kill $stopped $peer""")


def test_files_look_right_to_programs_that_read_them(box):
    output = box.run("""cd /; port=/sys/class/infiniband/nohca0/ports/1
        ls /sys/class/infiniband /dev/infiniband; test -c /dev/infiniband/uverbs0; realpath -e $port >/dev/null
        cat $port/{state,link_layer,gids/1,gid_attrs/types/1,gid_attrs/ndevs/1}; rdma link
        verbs-check hold_objects >/tmp/held & await 'grep -qs holding /tmp/held'
        cat $port/hw_counters/{qps,tx_bytes}; kill $!""").stdout
    assert output.split("\n") == [
        "/dev/infiniband:", "rdma_cm", "uverbs0", "", "/sys/class/infiniband:", "nohca0", "4: ACTIVE", "Ethernet",
        "0000:0000:0000:0000:0000:ffff:c000:0201", "RoCE v2", "eth0",
        "link nohca0/1 state ACTIVE physical_state LINK_UP netdev eth0 ", "2", "10000", ""]


def test_it_works_without_any_network(box):
    box.as_root("ip link delete eth0; ip link set lo down")
    box.run(f"pair cm '{SERVER}' '{CLIENT}'")
