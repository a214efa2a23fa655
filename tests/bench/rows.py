# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What `make bench` measures. To add a row, add its figures to FIGURES and their relation to ROWS."""

import in_guests
import in_processes
import kernel_board
from figures import KIB, MIB, InGuests, OnHost, Row
from in_guests import GBITS, LATENCY, RATE
from in_guests import bandwidth, iperf3_gbits, nvme, perftest, read_latency, reported, small_writes
from in_processes import across_a_cable, all_reduce, ucx_shared_memory, under_run
from on_host import between_servers, instructions_per_write, memcpy_gbits, native

NOHCA, SOFT, RXE = "--adapter pci", "--adapter soft", "--adapter rxe"
CHECKED = {
    **{f"{verb}s": (f"ib_{verb}_bw --noPeak --iters 500000", "MsgRate", 1e6) for verb in ("write", "read", "send")},
    "send latency": ("ib_send_lat --iters 20000", "t_typical", 1),
}
VERBS = ("write", "read", "send")
SIZES = {"1 MiB": MIB, "64 KiB": 64 * KIB}
OBJECTS = ("PDs", "MRs", "MWs", "AHs", "CQs", "SRQs", "QPs")
BOARDS = {"PCI": NOHCA, "kernel board": SOFT}
PAGING = {"pinned": "", "paged": "--odp"}
PAGED_SIZES = {"1 MiB": (f"--size {MIB} --tx-depth 16 --report_gbits", GBITS, ("BW_average", 1.0)),
               "64 B": ("--size 64", RATE, ("MsgRate", 1e6))}
MTUS = (1500, 9000)
REDUCED = {"8 B": 8, "1 MiB": MIB}
# With -R, perftest's server polls while it waits for the end.
POLLED = {
    "1 MiB writes": (f"ib_write_bw -R --size {MIB} --tx-depth 16 -D 2 --report_gbits", GBITS),
    "1 MiB sends": (f"ib_send_bw --size {MIB} --tx-depth 16 -D 2 --report_gbits", GBITS),
    "64 B writes": ("ib_write_bw -R --size 64 -D 2", RATE),
    "64 B read": ("ib_read_lat -R --size 64 --iters 20000", LATENCY),
    "64 B send": ("ib_send_lat --size 64 --iters 20000", LATENCY),
    "64 B send, 99th percentile": ("ib_send_lat --size 64 --iters 20000", "99% percentile[usec]"),
}
CROWDS = [(pattern, f"MTU {mtu}") for mtu in MTUS for pattern in ("many to one", "all to all")]

FIGURES: dict[str, OnHost | InGuests] = {
    "memcpy": OnHost(memcpy_gbits),
    **{f"native {name}": native(name)
       for name in ("memcpy", "one copy", "packets", "small writes", "single small writes")},
    "20 million for each 250 Gb/s of memcpy": native("memcpy", 20e6 / 250),
    "instructions in a batch": instructions_per_write(32),
    "instructions alone": instructions_per_write(1),
    "instructions to post": instructions_per_write(1, "*Writer::post*"),
    "instructions to poll": instructions_per_write(1, "*Writer::reap*"),
    **{f"run, large {verb}s": under_run(f"ib_{verb}_bw --size {MIB} --iters 5000 --report_gbits", "BW_average")
       for verb in VERBS},
    **{f"run, {mode}{name}": under_run(f"{switch} {test} --size 64", heading, scale)
       for mode, switch in [("unchecked ", ""), ("checked ", "NOHCA_CHECK=1")]
       for name, (test, heading, scale) in CHECKED.items()},
    **{f"run, {name}": under_run(f"{test} --size 64 --iters 20000", "t_typical")
       for name, test in [("send by events", "ib_send_lat --events"), ("write", "ib_write_lat"),
                          ("read", "ib_read_lat")]},
    "run, without CMA": under_run(f"{in_processes.NO_CMA} ib_write_bw --size {MIB} --iters 5000 --report_gbits",
                                  "BW_average"),
    "run, start": OnHost(in_processes.start_milliseconds),
    "UCX large": ucx_shared_memory(f"-t tag_bw -s {MIB} -n 5000 -w 100", 5, 8 * MIB / 1e9),
    "UCX small": ucx_shared_memory("-t tag_bw -s 64 -n 2000000", 7),
    "UCX latency": ucx_shared_memory("-t tag_lat -s 64 -n 500000", 1),
    **{f"{over} all-reduce, {name}": all_reduce(over, size)
       for over in in_processes.MPI_OVER for name, size in REDUCED.items()},
    **{f"{what} over veth, {mtu}": across_a_cable(what, mtu) for what in ("nohca", "TCP") for mtu in MTUS},
    **{f"{count} threads": between_servers("threads", str(count)) for count in (1, 2)},
    **{f"{name} tap": between_servers("tap", name) for name in ("bare", "lossless", "lossy")},
    **{name: between_servers("scale", name)
       for pattern, mtu in CROWDS
       for name in (f"one pair, {mtu}", *(f"{pattern}, {mtu}{part}" for part in ("", ", crossing", ", slowest")))},

    **{f"nohca {name} {verb}s": InGuests(NOHCA, bandwidth(verb, size))
       for name, size in SIZES.items() for verb in VERBS},
    **{f"{board} {kind} {name} writes": InGuests(options, perftest(f"ib_write_bw {switch} -D 2 {arguments}", heading))
       for board, options in BOARDS.items() for kind, switch in PAGING.items()
       for name, (arguments, heading, _) in PAGED_SIZES.items()},
    **{f"run, {kind} {name} writes": under_run(f"ib_write_bw {switch} -D 2 {arguments}", *result)
       for kind, switch in PAGING.items() for name, (arguments, _, result) in PAGED_SIZES.items()},
    **{f"polled {name}": InGuests(NOHCA, perftest(*test)) for name, test in POLLED.items()},
    "nohca small writes": InGuests(NOHCA, small_writes()),
    "nohca small writes, 1,024 QPs": InGuests(NOHCA, small_writes(1024)),
    "nohca small read": InGuests(NOHCA, read_latency(64, 5000)),
    "nohca send by events": InGuests(NOHCA, perftest("ib_send_lat --events --size 64 --iters 3000", LATENCY)),
    "bare wake and interrupt": InGuests(NOHCA, reported("measure_bare_interrupt", "microseconds")),
    **{f"{name} read": InGuests(NOHCA, reported("measure_read_beside_stream", name, paired=True))
       for name in ("idle", "loaded")},
    "stream beside reads": InGuests(NOHCA, reported("measure_read_beside_stream", "stream", paired=True)),
    **{f"{board} {mode} small writes": InGuests(options, perftest(f"{switch} ib_write_bw --size 64 -D 2", RATE, 3))
       for board, options in BOARDS.items() for mode, switch in [("unchecked", ""), ("checked", "NOHCA_CHECK=1")]},
    "nohca TCP": InGuests(NOHCA, iperf3_gbits),
    "nohca idle CPU": InGuests(NOHCA, in_guests.idle_cpu_percent),
    "nohca own memory": InGuests(NOHCA, in_guests.own_memory_mib),
    "QP alone": InGuests(NOHCA, reported("measure_busy_qp", "alone", times=1)),
    "QP in a crowd": InGuests(NOHCA, reported("measure_busy_qp", "crowded", times=1)),
    **{f"{mib} MiB": InGuests(NOHCA, reported("measure_registration", "milliseconds", times=1, mib=mib))
       for mib in (64, 256, 1024)},
    **{f"{board}, {count:,} {kind}": InGuests(options, reported("measure_lifetimes", kind, times=1, count=count))
       for board, options in BOARDS.items() for count in (1000, 10000) for kind in OBJECTS},

    **{f"{driver} in one guest, {program}": InGuests(kernel_board.OPTIONS, kernel_board.in_one_guest(driver, program))
       for driver in kernel_board.MODULES for program in kernel_board.PROGRAMS},
    **{f"{driver} on two CPUs": InGuests(f"{kernel_board.OPTIONS} --cpus 2",
                                         kernel_board.in_one_guest(driver, "large writes"))
       for driver in ("nohca", "siw")},
    **{f"{driver} between guests, {mtu}": InGuests(f"--adapter {driver}", kernel_board.between_guests(mtu))
       for driver in ("soft", "rxe", "siw") for mtu in MTUS},
    "soft small writes": InGuests(SOFT, small_writes()),
    "rxe large writes": InGuests(RXE, bandwidth("write", MIB)),
    "rxe small writes": InGuests(RXE, small_writes()),
    "rxe small read": InGuests(RXE, read_latency(64, 1000)),
    "virtio-net TCP": InGuests(RXE, iperf3_gbits),
    **{f"{name} {job}": InGuests(options, nvme(transport, job))
       for name, options, transport in [("nohca NVMe", NOHCA, "rdma"), ("rxe NVMe", RXE, "rdma"),
                                        ("nvme-tcp", RXE, "tcp")]  # over virtio-net, QEMU to QEMU
       for job in ("random", "sequential")},
}

ROWS = [
    *(Row(f"nohca run, 1 MiB {verb}s", "Gb/s", f"run, large {verb}s", "memcpy", at_least=0.25) for verb in VERBS),
    Row("nohca run, 1 MiB writes without CMA", "Gb/s", "run, without CMA", "memcpy", at_least=0.25),
    Row("nohca run beside UCX, 1 MiB writes", "Gb/s", "run, large writes", "UCX large", at_least=1),
    Row("nohca run beside UCX, 64 B writes", "/s", "run, unchecked writes", "UCX small", at_least=0.5),
    Row("nohca run beside UCX, 64 B send, one way", "µs", "run, unchecked send latency", "UCX latency", at_most=5),
    *(Row(f"nohca run, all-reduce of {name} on 8 ranks", "µs", f"nohca all-reduce, {name}", f"TCP all-reduce, {name}",
          at_most=1) for name in REDUCED),
    *(Row(f"nohca run over UDP, MTU {mtu}, 1 MiB writes", "Gb/s", f"nohca over veth, {mtu}", f"TCP over veth, {mtu}",
          at_least=0.5) for mtu in MTUS),
    Row("nohca run, starting", "ms", "run, start", at_most=20),
    Row("nohca run, 64 B send by events, one way", "µs", "run, send by events"),
    Row("nohca run, 64 B write, one way", "µs", "run, write"),
    Row("nohca run, 64 B read", "µs", "run, read"),
    *(Row(f"Checker, 64 B {verb}s", "/s", f"run, checked {verb}s", f"run, unchecked {verb}s", at_least=1 / 3)
      for verb in VERBS),
    Row("Checker, 64 B send, one way", "µs", "run, checked send latency", "run, unchecked send latency", at_most=3),
    *(Row(f"Checker, {board}, 64 B writes", "/s", f"{board} checked small writes", f"{board} unchecked small writes",
          at_least=1 / 3) for board in BOARDS),

    *(Row(f"PCI, both polling, 1 MiB {verb}s", "Gb/s", f"polled 1 MiB {verb}s", "memcpy", at_least=0.6)
      for verb in ("write", "send")),
    Row("PCI, both polling, 64 B writes", "/s", "polled 64 B writes", "rxe small writes", at_least=150),
    Row("PCI, both polling, 64 B read", "µs", "polled 64 B read", "rxe small read", at_most=1 / 200),
    Row("PCI, both polling, 64 B send, 99th percentile", "µs", "polled 64 B send, 99th percentile", "polled 64 B send",
        at_most=10),
    *(Row(f"PCI, {name} {verb}s", "Gb/s", f"nohca {name} {verb}s", "memcpy",
          at_least=0.5 if size != MIB else 0.9 if verb == "write" else 0.8)
      for name, size in SIZES.items() for verb in VERBS),
    Row("PCI, 1 MiB writes", "Gb/s", "nohca 1 MiB writes", "rxe large writes"),
    Row("PCI, 64 B writes", "/s", "nohca small writes", "rxe small writes", at_least=300),
    Row("PCI, 64 B writes on 1,024 QPs", "/s", "nohca small writes, 1,024 QPs", "nohca small writes", at_least=0.7),
    Row("PCI, 64 B read, typical", "µs", "nohca small read", "rxe small read", at_most=1 / 200),
    Row("PCI, 64 B send by events", "µs", "nohca send by events", "bare wake and interrupt", at_most=2),
    Row("PCI, 64 B read beside a stream, 99th percentile", "µs", "loaded read", "idle read", at_most=50),
    Row("PCI, the stream beside those reads", "Gb/s", "stream beside reads", "memcpy"),

    *(Row(f"Resident on-demand pages, {board.rstrip(',')}, {name} writes", unit, f"{board} paged {name} writes",
          f"{board} pinned {name} writes", at_least=0.9)
      for board in ("run,", *BOARDS) for name, unit in [("1 MiB", "Gb/s"), ("64 B", "/s")]),

    Row("native 1 MiB writes, one copy", "Gb/s", "native one copy", "native memcpy", at_least=0.8),
    Row("native 1 MiB writes, packets with ICRC", "Gb/s", "native packets", "native memcpy", at_least=0.25),
    Row("native 64 B writes, 32 a post", "/s", "native small writes", "20 million for each 250 Gb/s of memcpy",
        at_least=1),
    Row("native 64 B writes, 1 a post", "/s", "native single small writes"),
    Row("instructions for a 64 B write, 32 a post", "", "instructions in a batch", at_most=450),
    Row("instructions for a 64 B write, 1 a post", "", "instructions alone", at_most=4300),
    Row("instructions to post it", "", "instructions to post", at_most=130),
    Row("instructions to poll for it", "", "instructions to poll", at_most=120),
    Row("two pairs on two threads of a server", "Gb/s", "2 threads", "1 threads"),
    Row("two servers over tap", "Gb/s", "lossless tap", "bare tap", at_least=0.8),
    Row("two servers over tap, 1% loss", "Gb/s", "lossy tap", "lossless tap", at_least=0.5),
    *(row for pattern, mtu in CROWDS for row in (
        Row(f"16 adapters, {pattern}, {mtu}", "Gb/s", f"{pattern}, {mtu}", f"one pair, {mtu}", at_least=0.7),
        Row(f"16 adapters, {pattern}, {mtu}, on the wire", "Gb/s", f"{pattern}, {mtu}, crossing", f"one pair, {mtu}",
            at_least=0.7),
        Row(f"16 adapters, {pattern}, {mtu}, slowest QP", "of its share", f"{pattern}, {mtu}, slowest", at_least=0.5))),

    *(Row(f"kernel board, one guest, {title}", unit, f"nohca in one guest, {program}",
          f"{other} in one guest, {program}", at_least, at_most)
      for title, unit, program, at_least, at_most in [("1 MiB writes", "Gb/s", "large writes", 6, None),
                                                      ("64 B writes", "/s", "small writes", 10, None),
                                                      ("64 B read", "µs", "small read", None, 1 / 4)]
      for other in ("rxe", "siw")),
    Row("kernel board, one guest with two CPUs, 1 MiB writes", "Gb/s", "nohca on two CPUs", "siw on two CPUs",
        at_least=6),
    *(Row(f"kernel board, two guests, MTU {mtu}, 1 MiB writes", "Gb/s", f"soft between guests, {mtu}",
          f"{other} between guests, {mtu}", at_least=4) for mtu in MTUS for other in ("rxe", "siw")),
    Row("kernel board, two guests, 64 B writes", "/s", "soft small writes", "rxe small writes", at_least=2),

    Row("NVMe-oF 4 KiB random reads", "/s", "nohca NVMe random", "rxe NVMe random", at_least=1),
    Row("NVMe-oF 4 KiB random reads", "/s", "nohca NVMe random", "nvme-tcp random", at_least=1),
    Row("NVMe-oF 1 MiB sequential reads", "MiB/s", "nohca NVMe sequential", "rxe NVMe sequential", at_least=1),
    Row("NVMe-oF 1 MiB sequential reads", "MiB/s", "nohca NVMe sequential", "nvme-tcp sequential", at_least=1),
    Row("iperf3 over the netdev", "Gb/s", "nohca TCP", "virtio-net TCP", at_least=1),
    Row("idle adapter, CPU", "%", "nohca idle CPU", at_most=1),
    Row("idle adapter, own memory", "MiB", "nohca own memory", at_most=30),
    Row("64 B writes beside 16,384 idle QPs", "/s", "QP in a crowd", "QP alone", at_least=0.9),
    # Time in proportion to pages or objects gives ratios of 4, 16 and 10; the targets allow half as much again.
    Row("registering 256 MiB", "ms", "256 MiB", "64 MiB", at_most=6),
    Row("registering 1 GiB", "ms", "1024 MiB", "64 MiB", at_most=24),
    *(Row(f"{board}, the lives of 10,000 {kind}", "ms", f"{board}, 10,000 {kind}", f"{board}, 1,000 {kind}", at_most=15)
      for board in BOARDS for kind in OBJECTS),
]
