// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Everything that a running device holds, and that a reset forgets.
#pragma once

#include "cm_watch.hpp"
#include "device.hpp"
#include "diagnostics/destroyed_qps.hpp"
#include "ethernet/steering.hpp"
#include "packet_faults.hpp"
#include "scheduler.hpp"
#include "transport/qp.hpp"
#include "wire/multicast.hpp"

namespace nohca::firmware {

/// Members come after what they refer to, so that they are destroyed before it.
struct Adapter : Diversions, Resources {
    Adapter(Board& on, const Identity& who, bool link_up, u32 doorbell_shift,
            hw::DmaAddress control_block)
        : Resources(on, *this, who.mac, link_up, (hw::doorbell_bar_size >> doorbell_shift) - 1,
                    control_block + offsetof(hw::ControlBlock, walks)),
          identity(who), page_shift(doorbell_shift) {}

    /// Tells the host if that changes the link's state.
    void set_link(Port::Link link) {
        const bool before = port.link_up();
        port.set_link(link);
        if (port.link_up() == before)
            return;
        counters.add(Counter::link_downs, before ? 1 : 0);
        events.raise(port_event, hw::EventType::port_changed);
    }

    CommandResult<> set_rate(const hw::LinkRate& rate, Heap heap) {
        if (rate.enforced != 0)
            NOHCA_TRY(packet_faults.prepare(heap));
        port.rate = rate;
        faults.enforce_rate(rate.enforced != 0 ? u64{rate.mbps} * 1'000'000 : 0);
        return {};
    }

    Time next_alarm() const {
        return std::min(run_list.next_alarm(), cq_services.holds.earliest());
    }

    u64 counter(Counter which) const;

    const Identity identity;
    const u32 page_shift; ///< of the doorbell pages
    EventSource port_event{0};
    Scheduler scheduler{board, counters, run_list};
    MulticastGroups groups{board};
    Table<Qp, limits::qps> qps{board, identity.first_qp, identity.last_qp};
    Steering steering{board};
    PacketFaults packet_faults{*this};
    CmWatch cm_watch{journal};
    DestroyedQps destroyed_qps;
    Scratch scratch; ///< the folders below see it only as part of a Turn
};

} // namespace nohca::firmware
