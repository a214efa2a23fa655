// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The CQs, SRQs and QPs of a simulated process. Posting and polling work from any thread.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include <nohca/hw/events.hpp>
#include <nohca/queues/queue_pair.hpp>

#include "memory.hpp"

namespace nohca::sim {

class Adapter;
class Host;
class Qp;
enum class GidIndex : u8;

/// What the queue code needs from a process.
struct QueueHost {
    class Lock {
    public:
        explicit Lock(queues::LockRole) {}

        void lock() {
            while (held_.test_and_set(std::memory_order_acquire))
                std::this_thread::yield();
        }

        void unlock() { held_.clear(std::memory_order_release); }

    private:
        std::atomic_flag held_;
    };

    struct Doorbell {
        void ring(hw::Wake wake) const;

        Adapter* adapter;
        u64 offset;
    };
};

inline nohca_ib_ring_shape to_abi(hw::RingShape shape) {
    return {shape.depth, shape.stride};
}

/// Where the driver's events for one object arrive.
struct EventSink : Pinned {
    void raise(hw::EventType type);
    size_t count(hw::EventType type) const { return std::ranges::count(events, type); }

    std::vector<hw::EventType> events;
    std::function<void(hw::EventType)> on_event;
    std::function<void()> on_page_fault; ///< that one is the driver's own, and not listed
};

struct Completion {
    u64 id;
    hw::CompletionStatus status;
    hw::Cause cause;
    hw::CompletionOpcode opcode;
    u32 length;
    const Qp* qp;
    std::optional<u32> immediate;
    std::optional<hw::Key> invalidated;
    std::optional<hw::DatagramSource> source;
    hw::QpNum source_qp;
    u8 service_level;
    // Only a process sees these.
    bool payload_in_entry;
    u64 timestamp;
    bool checksum_ok;
    hw::FrameInfo frame;
    hw::TagInfo tag;
    bool sync_wanted;

    bool ok() const { return status == hw::CompletionStatus::success; }
};

struct CqOptions {
    u32 entries = 511;
    u32 entry_size = hw::small_entry;
    Flags<hw::CqFlag> flags{};
    u32 vector = 0;
    bool ignores_overruns = false;
};

class Cq : public EventSink {
public:
    Cq(Process& process, const CqOptions& options);
    ~Cq() { nohca_core_cq_destroy(core_); }

    u32 capacity() const { return config_.entries; }

    /// What is there now. No time passes.
    std::optional<Completion> poll();
    std::vector<Completion> poll_all();
    /// Runs the world until there is a completion, and throws if none comes.
    Completion wait(Time patience = 10 * second);

    /// Returns whether completions are waiting already.
    bool arm(hw::ArmKind kind = hw::ArmKind::next);
    void resize(u32 entries);
    void moderate(u16 count, u16 period_us);

    nohca_core_cq* core() const { return core_; }
    /// Null in the kernel.
    queues::CompletionQueue<QueueHost>* queue() { return queue_ ? &*queue_ : nullptr; }
    Bytes ring() const { return ring_->bytes(); }

private:
    std::optional<Completion> poll_in_kernel();

    Process& process_;
    u32 entry_size_;
    nohca_cq_config config_;
    std::unique_ptr<DmaBuffer> ring_;
    std::optional<queues::CompletionQueue<QueueHost>> queue_;
    nohca_core_cq* core_ = nullptr;
};

/// For an SRQ with a CQ of its own: one for XRC, or with tags.
struct SrqKind {
    u32 domain;
    Cq* cq;
    u32 tags;
};

class Srq : public EventSink {
public:
    Srq(Process& process, u32 requests, u32 sges, const SrqKind& kind);
    ~Srq() { nohca_core_srq_destroy(core_); }

    u32 capacity() const { return config_.max_requests; }
    u32 number() const { return nohca_core_srq_number(core_); }

    bool has_tags() const { return config_.max_tags != 0; }

    void post(u64 id, const std::vector<Sge>& sges);
    /// For a buffer of the tag list, whose completion is to have this id.
    u16 take_handle(u64 id);
    void resize(u32 requests);
    void arm(u32 limit);
    /// 0 once the event has fired.
    u32 limit() const;

    nohca_core_srq* core() const { return core_; }
    queues::SharedReceiveQueue<QueueHost>* queue() { return queue_ ? &*queue_ : nullptr; }
    Bytes ring() const { return ring_->bytes(); }

private:
    Process& process_;
    nohca_srq_config config_;
    std::unique_ptr<DmaBuffer> ring_;
    std::vector<queues::Shadow> shadows_;
    std::optional<queues::SharedReceiveQueue<QueueHost>> queue_;
    std::optional<queues::QueuePair<QueueHost>> receiver_; ///< on its own CQ
    nohca_core_srq* core_ = nullptr;
};

inline constexpr u32 test_qkey = 0x11111111;

struct Destination {
    nohca_path path;
    hw::QpNum qp;
    u32 qkey = test_qkey;
};

/// A send request. Each opcode reads the fields that it needs.
struct Send {
    u64 id = 0;
    hw::SendOpcode opcode = hw::SendOpcode::send;
    std::vector<Sge> sges;
    Remote
        remote{}; ///< also the key to invalidate; the new key and address of a bind or registration
    Flags<hw::SendFlag> flags = hw::SendFlag::signalled;
    u32 immediate = 0;
    u64 operand = 0; ///< to swap in or add
    u64 compare = 0;
    std::optional<Destination> to; ///< datagrams
    hw::BindSegment bind{};
    hw::FlushSegment flush{};
    hw::TagSegment tag{};
    u32 srq = 0; ///< XRC
    /// For a key to make, the SGEs are its ranges.
    hw::MakeKeySegment pattern{.repeats = 1, .access = full_access};
    std::vector<u32> skips;
    u32 mss = 0;
    std::vector<std::byte> headers; ///< of a frame to segment

    struct Registration {
        const FastRegion* region;
        u64 length;
        Flags<hw::Access> access = full_access.without(hw::Access::bind);
        u32 page_size = sim::page_size;
    } registration{};
};

struct QpOptions {
    hw::QpType type = hw::QpType::rc;
    queues::WorkCapacity send{.requests = 128, .sges = 4, .inline_bytes = 64};
    queues::WorkCapacity receive{.requests = 128, .sges = 4};
    Cq* send_cq = nullptr; ///< a side without a CQ gets a new one, large enough
    Cq* receive_cq = nullptr;
    Srq* srq = nullptr;
    bool signal_all = false;
    bool blocks_own_multicast = false;
};

/// What both ends of a connection agree on.
struct Link {
    hw::Mtu mtu = hw::Mtu::bytes_1024;
    std::optional<u32> psn; ///< random by default
    u8 timeout = 14;
    u8 retry_count = 7;
    u8 rnr_retry = hw::rnr_retry_forever;
    u8 min_rnr_timer = 1;
    u8 max_reads = 16;
    GidIndex gid{};
    Flags<hw::Access> access = hw::remote_access | hw::Access::flush;
};

class Qp : public EventSink {
public:
    Qp(Process& process, const QpOptions& options);
    ~Qp() { nohca_core_qp_destroy(core_); }

    Process& process() const { return process_; }
    hw::QpNum number() const { return hw::QpNum{nohca_core_qp_number(core_)}; }
    const nohca_qp_caps& caps() const { return config_.caps; }
    Cq& send_cq() const { return send_cq_; }
    Cq& receive_cq() const { return receive_cq_; }
    /// Where datagrams for this QP go.
    Destination address(GidIndex gid = {}) const;

    void modify(const nohca_qp_attr& attributes, Flags<hw::QpField> fields);
    /// One move, with exactly the attributes that it requires.
    void move_to(hw::QpState state, const nohca_qp_attr& attributes = {});
    /// From RESET to RTS. A datagram QP needs no attributes.
    void bring_up(const nohca_qp_attr& attributes = {.port = 1, .qkey = test_qkey});
    /// The attributes that join this QP to `peer`, with `link.psn` or 0 both ways.
    nohca_qp_attr attributes_towards(const Qp& peer, const Link& link = {}) const;
    nohca_qp_attr query() const;
    hw::QpState state() const { return static_cast<hw::QpState>(query().state); }

    void attach(const hw::Gid& group) { check(nohca_core_qp_attach(core_, group.data())); }
    void detach(const hw::Gid& group) { check(nohca_core_qp_detach(core_, group.data())); }

    /// These two use an Ethernet QP as a receive work queue, with such a queue's states.
    void move_wq_to(u32 state);
    void strip_vlan();

    void post(const Send& request);
    void post_receive(u64 id, const std::vector<Sge>& sges);
    /// Posts, and waits for the send CQ's next completion.
    Completion run(const Send& request);

    nohca_core_qp* core() const { return core_; }
    queues::QueuePair<QueueHost>* queues() { return queues_ ? &*queues_ : nullptr; }
    Bytes rings() const { return rings_->bytes(); }

private:
    void create_in_process(const QpOptions& options);
    void post_in_kernel(const Send& request, const nohca_address_vector& path);

    Process& process_;
    Cq& send_cq_;
    Cq& receive_cq_;
    nohca_qp_config config_;
    u32 wq_state_ = 0;
    std::unique_ptr<DmaBuffer> rings_;
    std::vector<queues::Shadow> shadows_;
    std::optional<queues::QueuePair<QueueHost>> queues_;
    nohca_core_qp* core_ = nullptr;
};

/// Brings two connected QPs from RESET to RTS.
void connect(Qp& first, Qp& other, Link link = {});

} // namespace nohca::sim
