// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A client with reliable connections, driven through the bare hardware interface.
#pragma once

#include <nohca/hw/completion.hpp>
#include <nohca/hw/counters.hpp>
#include <nohca/hw/events.hpp>

#include "client.hpp"

namespace nohca::test {

class Guest : public Client {
public:
    /// Which QP of each guest.
    struct Pairing {
        u32 own;
        u32 peers;
        hw::Mtu mtu;
    };

    Guest(const std::string& path, u8 number, u32 qps = 1);

    void connect_to(const Guest& peer, const Pairing& pairing = {0, 0, hw::Mtu::bytes_4096});

    /// Memory that the peer may read and write.
    Bytes data() const { return ram.bytes().subspan(data_offset); }

    /// Offsets are into `data()` on each side.
    void post_send(hw::SendOpcode opcode, size_t local, size_t remote, u32 length, u32 qp = 0);
    /// Its `owner` says which QP it is from.
    std::optional<hw::Completion> next_completion();
    std::optional<hw::CompletionStatus> poll();
    /// Throws if nothing completes.
    hw::CompletionStatus wait();

    u64 counter(hw::Counter which);
    hw::QpNum qp() const { return qps_[0].number; }
    /// Whether it is in the event ring, which nobody empties.
    bool got_event(hw::EventType type) const;
    /// A key for fast registration, which makes the adapter allocate a page list.
    void create_large_key();

private:
    static constexpr u32 events_offset = 0x8000;
    static constexpr u32 cq_offset = 0x10000;
    static constexpr u32 qp_offset = 0x20000;
    static constexpr u32 data_offset = 0x100000;
    static constexpr hw::RingShape shape{256, 64};
    static constexpr hw::RingShape events{16, sizeof(hw::Event)};

    struct Qp {
        hw::QpNum number;
        u32 offset;
        hw::Key remote_key{};
        u32 produced = 0;
        hw::Attention last_woken{};
    };

    template <class T>
    T& at(size_t offset) const {
        return *reinterpret_cast<T*>(&ram.bytes()[offset]);
    }

    hw::Gid gid_;
    hw::Mac mac_{};
    hw::PdNum pd_{};
    std::vector<Qp> qps_;
    hw::Key key_{};
    u32 consumed_ = 0;
};

} // namespace nohca::test
