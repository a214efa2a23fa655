// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A completion queue: the adapter's end.
#pragma once

#include <nohca/hw/diagnostics.hpp>

#include "events.hpp"
#include "firmware/base/domains.hpp"
#include "firmware/base/timers.hpp"

namespace nohca::firmware {

class Cq;

/// Runs while the shuffle fault hides a CQ's new entries from the host.
struct CqHold : Timer {
    explicit CqHold(Cq& of) : cq(of) {}

    Cq& cq;
};

/// What all the CQs of an adapter share.
struct CqServices {
    /// Shows the host the entries whose holds are over by then.
    void end_holds(Time now = never);

    Board& board;
    Counters& counters;
    Events& events;
    Timers<Cq> moderation_timers;
    Timers<CqHold> holds;
    List<Cq> with_new_cqes; ///< each waits for a call of Cq::notify
    hw::Crowding crowding = hw::Crowding::none;
};

class Cq : public Object, public Link<Cq>, public Timer {
public:
    Cq(u32 assigned, CqServices& services, Context* context, PageMap memory,
       const hw::CreateCq& command);

    static bool is_shape(hw::RingShape shape);

    const Context* context() const { return context_.get(); }

    u32 capacity() const { return capacity_; }
    hw::CqSummary summary() const;
    /// Takes no more entries, and tells the host so. One that ignores overruns only counts it.
    void overrun();
    bool has_failed() const { return failed_; }

    /// How many bytes of payload an entry may carry; 0 unless the host asked for that.
    u32 payload_capacity() const { return payload_capacity_; }

    /// Adds an entry that starts with `extra`. False if the CQ is full, or has failed.
    [[nodiscard]] bool push(hw::Completion completion, ConstBytes extra, bool solicited);

    /// Raises the event that the host asked for, if the new entries call for it. A store-load
    /// fence has to come between them and this.
    void notify();
    /// The host has armed, and has found an entry that no event has reported.
    void look_again() { services_.with_new_cqes.push_back(*this); }
    void timer_expired();
    /// Passes the adapter's crowding on to whoever polls.
    void advise();

    /// Until the delay is over, new entries lack their phase, and no event is raised.
    void hold_for(Time delay);
    bool is_holding() const { return is_holding_; }
    void end_hold();

    CommandResult<> resize(PageMap memory, const hw::ResizeCq& command);
    void moderate(u16 count, u16 period_us);

private:
    std::byte* slot(u32 index) const;
    u32 queued();
    void write(std::byte* entry, const hw::Completion& completion) const;
    void fire(hw::CompletionRecord& record);

    CqServices& services_;
    Held<Context> context_;
    PageMap memory_;
    Ring<hw::CompletionRecord> ring_;
    EventSource completion_event_;
    EventSource error_event_;

    CqHold hold_{*this};

    u32 capacity_;
    u32 producer_ = 0;
    u32 first_hidden_ = 0;              ///< during a hold
    u32 consumer_ = 0;                  ///< as last read
    u32 notified_ = 0;                  ///< the producer index at the last `notify`
    u32 held_since_ = 0;                ///< the first entry whose event moderation is holding back
    u32 reported_ = 0;                  ///< the producer index at the latest event
    std::optional<u32> last_solicited_; ///< since then
    u32 events_ = 0;
    u32 latest_length_ = 0;
    hw::Crowding advised_ = hw::Crowding::none;

    u32 payload_capacity_;
    u16 moderation_count_ = 0;
    u16 moderation_us_ = 0;
    bool timestamps_;
    bool ignores_overruns_;
    bool is_holding_ = false;
    bool failed_ = false;
};

} // namespace nohca::firmware
