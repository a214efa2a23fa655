# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Lists or runs rdma-core's pyverbs tests: pyverbs_runner.py DIRECTORY --list|NAME...

Each test gets a process of its own that ends without clean-up, because some crash Python on its way
out. A run prints one line of JSON for each test.
"""

import json
import os
import signal
import sys
import unittest

SECONDS_PER_TEST = 200


def cases(suite):
    for member in suite:
        yield from cases(member) if isinstance(member, unittest.TestSuite) else [member]


def verdict(case):
    result = unittest.TestResult()
    case.run(result)
    if problems := result.errors + result.failures:
        return "failed", problems[0][1]
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def verdict_of_child(case):
    with os.fdopen(os.memfd_create("verdict"), "w+") as answer:
        if (child := os.fork()) == 0:
            os.setpgid(0, 0)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            signal.alarm(SECONDS_PER_TEST)
            json.dump(verdict(case), answer)
            answer.flush()
            os._exit(0)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        os.killpg(child, signal.SIGKILL)  # what the test has left running
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        return json.load(answer) if status == 0 else ("failed", f"its process ended with status {status}")


def main():
    directory, *wanted = sys.argv[1:]
    sys.path[:0] = [directory, f"{directory}/tests"]
    del sys.argv[1:]
    import tests

    tests.parser.parse_args()
    found = {case.id().removeprefix("tests."): case for case in cases(unittest.TestLoader().loadTestsFromModule(tests))}
    if wanted == ["--list"]:
        print(*found, sep="\n")
        return
    for name in wanted:
        print(json.dumps([name, *verdict_of_child(found[name])]), flush=True)


if __name__ == "__main__":
    main()
