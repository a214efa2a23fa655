// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Keeps track of the firmware's memory, and copies it out and back.
#include "checkpoint.hpp"

#include <sanitizer/asan_interface.h>

namespace nohca::fuzz {
namespace {

/// As a board's quota does, this refuses what would take long to zero.
constexpr size_t largest_block = size_t{4} << 20;

} // namespace

Checkpoint::Checkpoint(sim::Host& host) : host_(host) {
    host.adapter().obtain = [this](size_t bytes) { return obtain(bytes); };
    host.adapter().give_back = [this](void* memory) { give_back(memory); };
}

void* Checkpoint::obtain(size_t bytes) {
    if (bytes > largest_block)
        return nullptr;
    heap_changed_ = true;
    return live_.emplace(std::calloc(1, bytes), bytes).first->first;
}

void Checkpoint::give_back(void* memory) {
    heap_changed_ = true;
    if (live_.erase(memory) == 0)
        sim::complain("firmware released memory that it did not hold");
    if (const auto saved = saved_.find(memory); saved != saved_.end())
        __asan_poison_memory_region(memory, saved->second);
    else
        std::free(memory);
}

void Checkpoint::save() {
    const auto keep = [this](Bytes place) {
        copies_.push_back({place, {place.begin(), place.end()}});
    };
    saved_ = live_;
    for (const auto& [memory, bytes] : saved_)
        keep({static_cast<std::byte*>(memory), bytes});
    keep(bytes_of(host_.adapter().device()));

    // DMA addresses are dealt in rising order, and the control block's came first.
    sim::DmaSpace& dma = host_.dma();
    sim::DmaBuffer last(dma, 1);
    dma.expect_faults();
    for (u64 at = raw(*host_.adapter().device().lease_address()); at < last.pages()[0];) {
        const Bytes run = dma.reach(hw::DmaAddress{at}, ~size_t{0}, firmware::DmaDirection::write);
        if (!run.empty())
            keep(run);
        at += std::max(run.size(), sim::page_size);
    }
    time_ = host_.world().now();
    random_ = host_.world().random();
}

void Checkpoint::rewind() {
    if (std::exchange(heap_changed_, false)) {
        for (const auto& [memory, bytes] : live_) {
            if (!saved_.contains(memory))
                std::free(memory);
        }
        for (const auto& [memory, bytes] : saved_)
            __asan_unpoison_memory_region(memory, bytes);
        live_ = saved_;
    }
    for (const Copy& copy : copies_)
        std::memcpy(copy.place.data(), copy.contents.data(), copy.place.size());
    host_.world().set_now(time_);
    host_.world().random() = random_;
}

} // namespace nohca::fuzz
