// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One adapter with objects of every kind, and the good commands and WQEs that go with them.
//
// The real driver sets it up once, and what it writes becomes the samples. Each QP type, send
// opcode and command is tried by its number, so the stage takes in new ones by itself.
#pragma once

#include "checkpoint.hpp"
#include "tour.hpp"

namespace nohca::fuzz {

struct Ring {
    Bytes memory;
    hw::RingShape shape;
    hw::QpNum qp; ///< `none` for an SRQ
    u32 context;
    hw::QpType type;

    u32 producer() const { return at<hw::WorkRecord>(memory).producer.load(); }
    Bytes slot(u32 index) const { return memory.subspan(shape.offset_of(index), shape.stride); }
};

struct Wqe {
    Ring ring;
    Message bytes;
};

/// A QP whose peer is not there: the fuzzer plays it.
struct WiredQp {
    hw::QpNum number;
    hw::QpType type;
    firmware::Route route; ///< from the peer
    sim::Remote memory;
    hw::Key revocable;
    hw::SrqNum srq; ///< XRC
};

class Stage : Pinned {
public:
    // Messages take one packet, or three.
    static constexpr hw::Mtu mtu = hw::Mtu::bytes_256;
    static constexpr u32 short_message = 8;
    static constexpr u32 long_message = 2 * hw::bytes_in(mtu) + short_message;
    static constexpr u32 first_psn = hw::psn_mask - 1;

    /// It lasts to the program's end, since its driver cannot be stopped after a rewind.
    static Stage& instance();

    void begin();
    /// Lets timers expire. Unless the input has misused the kernel's rights, it then checks that no
    /// DMA has left the memory that was registered, and that a bystander is untouched.
    void end();

    /// The first word of its answer becomes a handle.
    hw::Answer command(hw::Request request, const Edits& edits = {});
    void post(const Wqe& wqe, const Edits& edits = {});
    void ring_doorbell(const Ring& ring, const Edits& edits = {});
    void receive_frame(ConstBytes frame);
    /// Returns how many packets it has taken.
    u32 receive(const firmware::Burst& burst);
    void hear_from_peer(hw::QpNum sender, const hw::Incident& incident);
    void write_register(u32 offset, u32 value);
    void wait(sim::Time duration);
    /// The kernel may point DMA anywhere, and stop the adapter.
    void use_kernel_rights() { as_kernel_ = true; }
    void use_packets() { world_.network().path = sim::Path::packets; }

    Handles handles;
    std::vector<hw::Request> commands;
    std::vector<Wqe> sends;
    std::vector<Wqe> wired_sends; ///< those of `sends` that wait for the fuzzer's answer
    std::vector<Wqe> receives;
    std::vector<WiredQp> wired;
    std::vector<Message> plain_frames; ///< TCP and UDP
    std::vector<Bytes> user_memory;    ///< records and rings
    std::vector<Bytes> kernel_memory;  ///< the same, the control block and page lists
    /// What the commands name as their pages, once there is more than one.
    Bytes page_list() const { return list_->bytes(); }
    /// Moves the region that the first `sends` use to those pages.
    hw::ReplaceRegion replacement{};
    hw::Key foreign_key{}; ///< the bystander's, for the same addresses

private:
    static constexpr u32 region_size = 3 * sim::page_size;
    static constexpr u32 region_offset = 104;
    static constexpr u32 rendezvous_at =
        64; ///< in each owner's region, which starts with an eager TMH
    static constexpr size_t frame_room = 512;
    static constexpr hw::Gid group{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 224, 0, 0, 9};

    /// A process or a kernel client, and what its QPs share.
    struct Owner {
        explicit Owner(sim::Process& of) : process(of) {}

        /// An even one straddles two pages, and ends with the region. An odd one is indirect.
        std::vector<sim::Sge> buffer(u64 number) const {
            if (number % 2 != 0)
                return {region.sge(0, 20), {woven.address, 600, raw(woven.key)}};
            return {region.sge(sim::page_size - 200, 300), region.sge(region_size - 400, 400)};
        }

        sim::Remote remote() const { return region.at(sim::page_size - region_offset - 256); }
        hw::Key revocable() const { return sim::next_key(fast ? fast->key() : window); }

        sim::Process& process;
        sim::Region& constant =
            process.create_region(64, {.access = hw::Access::remote_read, .iova = 0});
        hw::Key window = process.create_window(2).key();
        sim::Region& region = process.create_region(
            region_size, {.offset = region_offset, .iova = 0x10000 + region_offset});
        sim::Region* outbox = nullptr; ///< holds the plain frames
        sim::Region* paged = nullptr;  ///< only its first page is resident
        sim::FastRegion* fast = nullptr;
        sim::Remote woven{};
        hw::Key blank_key{}; ///< indirect, and not yet made
        u32 xrc_srq = 0;
        sim::Cq* send_cq = nullptr;
        sim::Cq* receive_cq = nullptr;
    };

    Stage();

    void record(hw::Request request);
    void furnish(sim::Process& process);
    void weave(Owner& owner);
    void add_paged_region(Owner& owner);
    void add_tags(Owner& owner);
    void steer(sim::Qp& first, sim::Qp& other);
    sim::Srq& add_srq(Owner& owner, const sim::SrqKind& kind);
    sim::Qp& add_qp(Owner& owner, hw::QpType type, sim::Srq* srq = nullptr);
    void join(Owner& owner, sim::Qp& qp, const sim::Qp* peer);
    void add_bystander();
    void add_receives(const Ring& ring);

    static std::vector<Message> frames_to(const hw::Mac& mac);
    static std::vector<sim::Send> requests_for(const Owner& owner, hw::SendOpcode opcode,
                                               const std::optional<sim::Destination>& to);
    void sample_sends(const Owner& owner, sim::Qp& qp, const Ring& ring);
    void sample_unknown_commands();

    sim::World world_;
    sim::Host& host_ = world_.add_host({.vectors = 2, .start = false});
    Checkpoint checkpoint_{host_};
    std::optional<sim::DmaBuffer> spare_;
    std::optional<sim::DmaBuffer> list_;

    hw::ControlBlock* control_ = nullptr;
    sim::Process* domain_ = nullptr; ///< for XRC
    std::list<Owner> owners_;
    std::map<const sim::Qp*, std::array<Ring, 2>> rings_; ///< for sends, and for receives
    hw::Request last_command_{};
    Bytes last_memory_; ///< what that command named
    std::vector<std::function<void()>> samplers_;
    std::vector<std::pair<Bytes, Message>> untouchable_;
    size_t saved_handles_ = 0;
    u32 saved_commands_ = 0;

    u32 commands_posted_ = 0;
    u64 faults_before_ = 0;
    bool as_kernel_ = false;
};

/// Moves that several targets have.
Move waits(Stage& stage);
Move posts(Stage& stage, const std::vector<Wqe>& wqes, bool edited);

} // namespace nohca::fuzz
