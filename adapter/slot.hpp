// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An adapter with its sockets: all that a thread needs in order to run it.
#pragma once

#include "card.hpp"
#include "control/protocol.hpp"
#include "vfio/endpoint.hpp"

namespace nohca::adapter {

/// One thread at a time has it.
struct Slot {
    template <class... CardArguments>
    Slot(u32 assigned, const os::Address& socket, vfio::Sockets made, const keeper::Keeper& keeper,
         CardArguments&&... arguments)
        : number(assigned), card(socket.text(), std::forward<CardArguments>(arguments)...),
          endpoint(socket, card.function(), poller, keeper, std::move(made)) {}

    control::AdapterEntry entry() {
        return {number,           card.device().state(), card.device().mac(), endpoint.has_client(),
                mac_is_duplicate, card.function().name()};
    }

    u32 number;
    Card card;
    os::Poller poller; ///< so that its descriptors move to another thread as one
    vfio::Endpoint endpoint;
    std::optional<os::Watch> watch; ///< of that poller, by the thread's own
    u32 busy_rounds = 0;
    u64 packets_at_deference = 0;
    bool mac_is_duplicate = false;
};

} // namespace nohca::adapter
