#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Strikes the debug kernel with one seeded outage after another. Run it by `make soak`."""

import argparse
import random
import statistics
import sys
import time

import outages
from harness import Lab
from verbs_check import DEBUG_PCI

PROMISED_SECONDS = 10
FAULTS_PER_LEAK_SCAN = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", type=int)
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    times, deck = {}, []
    with Lab(DEBUG_PCI) as lab:
        # kmemleak's own periodic scan would take the only CPU in the middle of a timed recovery.
        lab.run("echo scan=off >/sys/kernel/debug/kmemleak")
        victim = outages.Victim(lab)
        for number in range(1, arguments.faults + 1):
            deck = deck or chance.sample(sorted(outages.OUTAGES), len(outages.OUTAGES))
            name = deck.pop()
            time.sleep(chance.uniform(0, 0.3))
            print(f"{number}: {name}", end="", flush=True)
            times.setdefault(name, []).append(victim.suffer(name))
            print(": failed cleanly in {:.1f} s, back in {:.1f} s".format(*times[name][-1]), flush=True)
            if number % FAULTS_PER_LEAK_SCAN == 0:
                lab.cluster.check_kernel_logs(scan_for_leaks=True)
            elif reports := lab.cluster.kernel_reports():
                sys.exit("\n".join(reports))
        victim.finish()
        lab.cluster.check_kernel_logs(scan_for_leaks=True)

    print("outage      count  to failure, median and worst  to new traffic")
    for name, pairs in sorted(times.items()):
        spans = [f"{statistics.median(seconds):5.1f} {max(seconds):5.1f}" for seconds in zip(*pairs)]
        print(f"{name:11} {len(pairs):5}  {spans[0]:28}  {spans[1]}")
    if late := sum(max(pair) > PROMISED_SECONDS for pairs in times.values() for pair in pairs):
        sys.exit(f"soak: {late} took more than {PROMISED_SECONDS} s")


if __name__ == "__main__":
    main()
