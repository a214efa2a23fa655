# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each allocation, user copy and mailbox command fails in turn, through the kernel's own code.

KASAN and lockdep watch, and kmemleak scans at the end of the boot. Run it by `make test-unwinding`.
"""

import pytest
import verbs_check

START = {"pci": "probe_unwinds_from_each_failure", "soft": "link_add_unwinds_from_each_failure"}


@pytest.mark.lab("--kernel debug", "--kernel debug --adapter soft")
def test_start_and_every_create_verb_unwind(lab):
    adapter = lab[1].adapter
    starts = lab[1].start(verbs_check.command(START[adapter]))
    print(verbs_check.run(lab[2], "verbs_unwind_from_each_failure", adapter=adapter))
    print(starts.wait(timeout=900).stdout)
    assert starts.stdout.endswith(f"{START[adapter]} passed\n")
    lab.pair("ibv_rc_pingpong --chk -e -g 1 -n 5")
