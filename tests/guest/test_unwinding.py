# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each allocation, user copy and mailbox command fails in turn, through the kernel's own code.

KASAN and lockdep watch, and kmemleak scans at the end of the boot. Run it by `make test-unwinding`.
"""

import pytest
import verbs_check

VERBS = "verbs_unwind_from_each_failure"
START = {"pci": "probe_unwinds_from_each_failure", "soft": "link_add_unwinds_from_each_failure"}


@pytest.mark.lab(full=["--kernel debug", "--kernel debug --adapter soft"])
def test_start_and_every_create_verb_unwind(lab):
    adapter = lab[1].adapter
    lab.reusable = False  # the process that lingers holds a context
    starts = lab[1].start(verbs_check.command(START[adapter]))
    # Linux 6.12's ib_core never lets go of a task whose open has failed. That task outlives the scan, so that
    # kmemleak reports only what else has leaked.
    verbs = lab[2].start(verbs_check.command(VERBS, adapter=adapter, linger=1))
    verbs.wait_for_output(f"{VERBS} passed\n", timeout=900)
    lab[2].commands.remove(verbs)
    print(verbs.stdout)
    print(starts.wait(timeout=900).stdout)
    assert starts.stdout.endswith(f"{START[adapter]} passed\n")
    lab.pair("ibv_rc_pingpong --chk -e -g 1 -n 5")
