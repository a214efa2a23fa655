// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Everything that a running device holds, and that a reset forgets.
#pragma once

#include "bad_wire.hpp"
#include "journal.hpp"
#include "port.hpp"
#include "scheduler.hpp"
#include "steering.hpp"
#include "train.hpp"

namespace nohca::firmware {

/// Members come after what they refer to, so that they are destroyed before it.
struct Adapter : Pinned {
    Adapter(Board& on, const Identity& who, bool link_up, u32 doorbell_shift)
        : board(on), identity(who), page_shift(doorbell_shift), events(on, counters),
          scheduler(on, counters), port(*this, on, who.mac, link_up),
          contexts(on, 1, (hw::doorbell_bar_size >> doorbell_shift) - 1), pds(on), keys(on),
          cqs(on), srqs(on), qps(on, raw(hw::QpNum::gsi) + 1), steering(*this, on) {}

    [[gnu::cold]] void count_rejected(roce::Reject reason) {
        const bool corrupt = reason == roce::Reject::bad_icrc;
        counters.add(corrupt ? Counter::rx_bad_icrc : Counter::rx_malformed);
        journal.record({.creator = hw::nobody,
                        .kind = hw::IncidentKind::dropped,
                        .action = hw::Action::packet,
                        .finding = {corrupt ? Cause::bad_icrc : Cause::malformed}});
    }

    u64 counter(Counter which) const;

    Board& board;
    const Identity identity;
    const u32 page_shift; ///< of the doorbell pages
    Counters counters;
    Events events;
    Scheduler scheduler;
    Timers<Requester> retry_timers;
    Timers<Cq> cq_timers;
    List<Cq> fresh_cqs;
    Port port;

    Table<Context, limits::contexts> contexts;
    Table<Pd, limits::pds> pds;
    Keys keys;
    Table<Cq, limits::cqs> cqs;
    Table<Srq, limits::srqs> srqs;
    Table<Qp, limits::qps> qps;
    Steering steering;

    // Too large for a kernel stack. Sending can call into receiving, but never the reverse, and
    // only a responder's sending leads to a requester's receiving: so one of each is enough.
    SendDescriptor descriptor;
    Pieces outbound;
    Pieces inbound;
    Train train;
    std::array<std::byte, limits::frame> frame; ///< on its way out

    Faults faults;
    BadWire bad_wire{*this};
    Journal journal{board};
};

} // namespace nohca::firmware
