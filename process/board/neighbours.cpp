// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Making links when they are first needed, and moving bursts through them.
#include "neighbours.hpp"

#include "process/preload/descriptors.hpp"

namespace nohca::process {
namespace {

using firmware::microsecond;
using firmware::millisecond;
using Use = Directory::Use;

constexpr Time follow_interval = 2 * microsecond;
/// A reader that polls takes a record within this many looks of its writer. They are counted and
/// not timed, since on a crowded machine both wait for their turns alike.
constexpr u32 looks_before_nudge = 5;
/// A datagram that has found no room for this long is dropped, since its QP has other peers too.
constexpr Time datagram_patience = 250 * millisecond;

} // namespace

Neighbours::Outgoing::Outgoing(Neighbours& owner, Slot slot, const os::Descriptor& file,
                               os::Descriptor socket)
    : outlet(file, std::move(socket)),
      watch(owner.poller_, outlet.socket(), [this, &owner, slot](u32) {
          if (!outlet.hear())
              owner.close_link(slot);
      }) {
    hide(outlet.socket());
}

Neighbours::Incoming::Incoming(Slot slot, const os::Descriptor& file, os::Descriptor socket,
                               os::Poller& poller)
    : from(slot), inlet(file, std::move(socket)), watch(poller, inlet.socket(), [this](u32) {
          ended = !inlet.hear();
          watch.want(ended ? 0U : EPOLLIN);
      }) {
    hide(inlet.socket());
}

Neighbours::Outgoing* Neighbours::link_to(Slot slot) {
    std::unique_ptr<Outgoing>& link = outgoing_[raw(slot)];
    if (link) [[likely]]
        return link.get();
    if (const Use use = directory_.slots[raw(slot)]; use != Use::taken && use != Use::in_groups)
        return nullptr;
    try {
        const os::Descriptor file = Mapping<SharedRing>::make_file("nohca link");
        auto [ours, theirs] = os::packet_pair();
        if (hub_.send(Mail::Wait::yes, {Word::link, raw(slot)}, {},
                      std::array{file.get(), theirs.get()}))
            link = std::make_unique<Outgoing>(*this, slot, file,
                                              os::Descriptor(moved_aside(ours.release())));
    } catch (const std::system_error& failure) {
        errno = failure.code().value();
    }
    return link.get();
}

void Neighbours::close_link(Slot slot) {
    const std::unique_ptr<Outgoing> link = std::move(outgoing_[raw(slot)]);
    std::erase(awaited_, link.get());
    if (link->refused)
        device_.resume();
}

void Neighbours::note_written(Outgoing& link) {
    unpublished_ = true;
    if (!std::exchange(link.awaited, true)) {
        link.reader_moved_at = 0;
        link.idle_looks = 0;
        awaited_.push_back(&link);
    }
}

u32 Neighbours::send(const Burst& burst, Time now) {
    const Slot slot = slot_of(burst.destination_qp);
    Outgoing* link = slot == Slot::hub ? nullptr : link_to(slot);
    if (!link) [[unlikely]] {
        const Use use = slot == Slot::hub ? Use::never : directory_.slots[raw(slot)].load();
        const hw::Cause cause = use == Use::never   ? hw::Cause::no_such_process
                                : use == Use::ended ? hw::Cause::process_ended
                                                    : hw::Cause::host_refused;
        device_.lose(burst, burst.packets, {.cause = cause, .seen = static_cast<u32>(errno)});
        return burst.packets;
    }
    const u32 taken = link->outlet.put(burst);
    note_written(*link);
    if (taken != 0) {
        // The reader is to copy this part while the next is made.
        if (burst.length >= SharedRing::max_payload / 4)
            link->outlet.publish();
        return taken;
    }
    if (burst.service == firmware::Service::ud && link->reader_moved_at != 0 &&
        now - link->reader_moved_at > datagram_patience) {
        device_.lose(burst, burst.packets, {.cause = hw::Cause::process_stopped});
        return burst.packets;
    }
    link->refused = true;
    if (asleep_)
        link->outlet.await_room();
    return 0;
}

void Neighbours::send_to_groups(const Burst& datagram) {
    for (u32 slot = 1, left = directory_.slots_in_groups; left != 0 && slot < slot_count; ++slot) {
        if (directory_.slots[slot] != Use::in_groups)
            continue;
        --left;
        Outgoing* link = Slot{slot} == own_ ? nullptr : link_to(Slot{slot});
        if (!link)
            continue;
        note_written(*link);
        if (link->outlet.put(datagram) == 0)
            device_.lose(datagram, 1, {.cause = hw::Cause::process_stopped});
    }
}

void Neighbours::tell(Slot to, const hw::Incident& incident, hw::QpNum sender) {
    if (Outgoing* link = link_to(to)) {
        link->outlet.put(Notice{sender, incident});
        note_written(*link);
    }
}

bool Neighbours::is_behind(Slot slot) {
    const std::unique_ptr<Outgoing>& link = outgoing_[raw(slot)];
    return link && !link->outlet.is_drained();
}

void Neighbours::publish() {
    if (!std::exchange(unpublished_, false))
        return;
    for (Outgoing* link : awaited_) {
        if (link->outlet.has_unpublished())
            link->outlet.publish();
    }
}

/// Not at each poll: that would take the cache line of its index from a reader that is at work.
void Neighbours::follow_readers(Time now) {
    followed_at_ = now;
    std::erase_if(awaited_, [&](Outgoing* link) {
        const u32 reader_at = link->outlet.look_at_reader();
        if (std::exchange(link->reader_at, reader_at) != reader_at || link->reader_moved_at == 0) {
            link->reader_moved_at = now;
            link->idle_looks = 0;
        } else if (++link->idle_looks == looks_before_nudge && !link->outlet.is_drained()) {
            link->outlet.nudge();
        }
        if (link->refused &&
            (link->outlet.has_room() || now - link->reader_moved_at > datagram_patience)) {
            link->refused = false;
            device_.resume();
        }
        link->awaited = link->outlet.has_unpublished() || !link->outlet.is_drained();
        return !link->awaited;
    });
}

void Neighbours::accept(Slot from, const os::Descriptor& file, os::Descriptor socket) {
    try {
        incoming_.emplace_back(from, file, os::Descriptor(moved_aside(socket.release())), poller_);
    } catch (const std::system_error&) {
        // Its writer finds the socket closed.
        device_.count_rejected(firmware::roce::Reject::malformed);
    }
}

bool Neighbours::take_input(firmware::Budget& budget, Time now) {
    if (!awaited_.empty() && (asleep_ || now - followed_at_ >= follow_interval))
        follow_readers(now);
    bool any = false;
    for (auto link = incoming_.begin(); link != incoming_.end();) {
        if (link->inlet.has_records()) {
            any |= take_from(*link, budget);
            if (budget.used_up()) {
                // The next round begins with the next link.
                incoming_.splice(incoming_.end(), incoming_, incoming_.begin(), std::next(link));
                break;
            }
        }
        const bool done = link->inlet.is_broken() || (link->ended && !link->inlet.has_records());
        link = done ? incoming_.erase(link) : std::next(link);
    }
    return any;
}

bool Neighbours::take_from(Incoming& link, firmware::Budget& budget) {
    bool any = false;
    while (!budget.used_up()) {
        const std::optional<Inlet::Record> record = link.inlet.peek();
        if (!record)
            break;
        any = true;
        deliver(link, *record, budget);
    }
    link.inlet.publish();
    if (link.inlet.is_broken())
        device_.count_rejected(firmware::roce::Reject::malformed);
    return any;
}

void Neighbours::deliver(Incoming& link, const Inlet::Record& record, firmware::Budget& budget) {
    budget.spend(firmware::cost::packet);
    const Burst* burst = link.inlet.burst_in(record);
    // Only the hub brings packets from a wire, and a process speaks only for its own QPs.
    if (burst && slot_of(burst->route->sender) == link.from) [[likely]] {
        const u32 taken = device_.receive(*burst, budget);
        budget.spend(burst->bytes_in(taken));
        link.inlet.take_packets(taken);
        return;
    }
    if (const std::optional<Notice> notice = notice_in(record))
        device_.hear_from_peer(notice->sender, notice->incident);
    else
        device_.count_rejected(firmware::roce::Reject::malformed);
    link.inlet.take_record();
}

bool Neighbours::fall_asleep() {
    asleep_ = true;
    bool idle = true;
    for (Incoming& link : incoming_) {
        link.inlet.set_sleeping(true);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        idle &= !link.inlet.has_records();
    }
    for (Outgoing* link : awaited_) {
        if (link->refused) {
            link->outlet.await_room();
            std::atomic_thread_fence(std::memory_order_seq_cst);
            idle &= !link->outlet.has_room();
        }
    }
    return idle;
}

void Neighbours::stay_awake() {
    if (!std::exchange(asleep_, false))
        return;
    for (Incoming& link : incoming_)
        link.inlet.set_sleeping(false);
}

Time Neighbours::next_deadline() const {
    // Also a safety net for room that appeared between a refusal and its request to be woken.
    const bool any_refused = std::ranges::any_of(awaited_, &Outgoing::refused);
    return any_refused ? followed_at_ + 2 * millisecond : firmware::never;
}

} // namespace nohca::process
