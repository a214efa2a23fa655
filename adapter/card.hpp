// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One adapter: firmware on its board, with a PCI function on one side and the switch on the other.
#pragma once

#include "clock.hpp"
#include "fabric/island.hpp"
#include "fabric/switch.hpp"
#include "pci/function.hpp"
#include "quota_heap.hpp"

namespace nohca::adapter {

class Card final : public firmware::Board, public fabric::Station {
public:
    /// The most that one guest can make its firmware allocate.
    static constexpr size_t default_quota = size_t{1} << 30;

    Card(std::string name, const hw::Mac& mac, const Clock& clock, fabric::Switch& fabric,
         size_t quota = default_quota, pci::MsiKind msi_kind = pci::MsiKind::msix);
    ~Card();

    firmware::Device& device() { return device_; }
    pci::Function& function() { return function_; }

    /// For the thread that is to run it. Without an island, it uses the switch.
    void move_to(const Clock& clock, fabric::Island* island) {
        clock_ = &clock;
        island_ = island;
    }

    /// One round: at most one command, a share of the data path, and the interrupts of both.
    firmware::Activity run();
    /// Fails with an event, so that the driver need not wait for its watchdog.
    void take_leave();

    u32 receive(const fabric::Burst& burst, fabric::Budget& budget) override {
        return device_.receive(burst, budget);
    }
    void receive_frame(ConstBytes frame, fabric::Budget& budget) override {
        device_.receive_frame(frame, budget);
    }
    void hear_from_peer(hw::QpNum sender, const hw::Incident& incident) override {
        device_.hear_from_peer(sender, incident);
    }
    void resume() override { device_.resume(); }

private:
    friend class firmware::Board;

    const Clock* clock_;
    fabric::Switch& fabric_;
    fabric::Island* island_ = nullptr;
    QuotaHeap heap_;
    pci::Function function_;
    firmware::Device device_; ///< last, since it uses the rest until it is gone
};

} // namespace nohca::adapter
