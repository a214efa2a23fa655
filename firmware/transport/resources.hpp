// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The parts of an adapter that all its QPs use.
#pragma once

#include "firmware/diagnostics/journal.hpp"
#include "firmware/memory/late_write.hpp"
#include "firmware/queues/receive_queue.hpp"
#include "firmware/queues/run_list.hpp"
#include "firmware/wire/egress.hpp"
#include "flow_control.hpp"
#include "held_datagrams.hpp"

namespace nohca::firmware {

class Requester;

/// Members come after what they refer to, so that they are destroyed before it.
struct Resources : Pinned {
    Resources(Board& on, Diversions& upper, const hw::Mac& mac, bool link_up, u32 last_context,
              hw::DmaAddress walks_word)
        : board(on), diversions(upper), port(mac, link_up), walks(on, walks_word),
          contexts(on, 1, last_context) {}

    /// Counts and records a packet that cannot be parsed.
    [[gnu::cold]] void count_rejected(Cause cause) {
        count_unread(cause == Cause::bad_icrc ? Counter::rx_bad_icrc : Counter::rx_malformed, cause,
                     1);
    }

    /// Counts and records arrivals of which nothing is known.
    [[gnu::cold]] void count_unread(Counter counter, Cause cause, u32 packets) {
        counters.add(counter, packets);
        journal.record({.count = packets,
                        .creator = hw::nobody,
                        .kind = hw::IncidentKind::dropped,
                        .action = hw::Action::packet,
                        .finding = {cause}});
    }

    Board& board;
    Diversions& diversions;
    Counters counters;
    Journal journal{board};
    Faults faults;
    Events events{board, counters};
    CqServices cq_services{board, counters, events};
    RunList run_list;
    Timers<Requester> retry_timers;
    SharedWindows windows;
    Port port;
    Egress egress{board, port, faults, counters, diversions};

    Walks walks;
    HeldDatagrams held_datagrams;

    Table<Context, limits::contexts> contexts;
    Table<Pd, limits::pds> pds{board};
    Keys keys{board, walks};
    LateWrite late_write{keys};
    Table<Cq, limits::cqs> cqs{board};
    Table<Srq, limits::srqs> srqs{board};
};

} // namespace nohca::firmware
