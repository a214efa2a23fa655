// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Room for datagrams whose receive buffer is being paged in. Nobody would send them again.
#pragma once

#include <nohca/base/list.hpp>

#include "firmware/base/heap.hpp"
#include "firmware/base/limits.hpp"
#include "firmware/wire/burst.hpp"

namespace nohca::firmware {

class HeldDatagrams : Pinned {
public:
    /// One QP cannot take them all.
    static constexpr u32 most_for_a_qp = 256;

    struct Slot : Link<Slot> {
        Burst burst{};
        Route route{};
        Bytes payload;
        std::array<std::byte, limits::packet_bytes> bytes;
    };

    /// Before the first on-demand region.
    CommandResult<> prepare(Heap heap) {
        if (slots_.size() != 0)
            return {};
        slots_ = NOHCA_TRY(Array<Slot>::create(size_t{2} * most_for_a_qp, heap));
        for (Slot& slot : slots_.items())
            free_.push_back(slot);
        return {};
    }

    /// Copies a datagram of up to one packet. Null if there is no room.
    Slot* hold(const Burst& datagram) {
        Slot* slot = free_.pop_front();
        if (!slot)
            return nullptr;
        slot->payload = std::span(slot->bytes).first(datagram.length);
        GatherReader(datagram.payload).copy_to(slot->payload);
        slot->route = *datagram.route;
        slot->burst = datagram;
        slot->burst.route = &slot->route;
        slot->burst.payload = {&slot->payload, 1};
        return slot;
    }

    void release(Slot& slot) { free_.push_front(slot); }

private:
    Array<Slot> slots_;
    List<Slot> free_;
};

} // namespace nohca::firmware
