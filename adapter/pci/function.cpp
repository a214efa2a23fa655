// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Accesses to the function's regions, and its resets.
#include "function.hpp"

#include <spdlog/spdlog.h>

namespace nohca::pci {
namespace {

bool inside(Function::Region region, u64 offset, size_t length) {
    const u64 size = Function::size_of(region);
    return offset < size && length <= size - offset;
}

bool is_word(u64 offset, size_t length) {
    return length == sizeof(u32) && offset % sizeof(u32) == 0;
}

} // namespace

u64 Function::size_of(Region region) {
    switch (region) {
    case Region::registers:
        return hw::register_bar_size;
    case Region::doorbells:
        return hw::doorbell_bar_size;
    case Region::config:
        return ConfigSpace::size;
    }
    return 0;
}

// As on a bus, an access that a BAR does not decode is no error: a guest can make any.
Status Function::read(Region region, u64 offset, Bytes data) {
    if (!inside(region, offset, data.size()))
        return fail(std::errc::invalid_argument);
    deferred_to_ |= region == Region::doorbells;
    if (region == Region::config)
        config_.read(offset, data);
    else if (!decodes())
        std::ranges::fill(data, std::byte{0xff});
    else if (region == Region::registers && is_word(offset, data.size()))
        store_to(data.data(), le32(read_register(offset)));
    else
        std::ranges::fill(data, std::byte{0});
    return {};
}

Status Function::write(Region region, u64 offset, ConstBytes data) {
    if (!inside(region, offset, data.size()))
        return fail(std::errc::invalid_argument);
    if (region == Region::config) {
        write_config(offset, data);
    } else if (decodes() && is_word(offset, data.size())) {
        const u32 value = load_from<le32>(data.data());
        if (region == Region::doorbells)
            device_->write_doorbell(offset, hw::Wake{value});
        else
            write_register(offset, value);
    }
    return {};
}

u32 Function::read_register(u32 offset) {
    if (offset == raw(hw::Register::interrupt_status))
        return interrupts_.acknowledge_intx() ? 1 : 0;
    if (offset == hw::msix_pending_offset)
        return interrupts_.pending_vectors();
    return device_->read_register(offset);
}

void Function::write_register(u32 offset, u32 value) {
    const bool was_running = device_->lease_address().has_value();
    device_->write_register(offset, value);
    if (offset != raw(hw::Register::control))
        return;
    if (const auto lease = device_->lease_address(); lease && !was_running)
        dma_.accept_lease(*lease);
    if (value == raw(hw::Control::start))
        explain_start();
    else if (value == raw(hw::Control::reset))
        interrupts_.reset();
    guard_lease();
}

void Function::write_config(u32 offset, ConstBytes data) {
    if (ConfigSpace::starts_reset(offset, data)) {
        reset();
        return;
    }
    config_.write(offset, data);
    dma_.set_bus_master(config_.bus_master());
    guard_lease();
    interrupts_.deliver();
}

/// RAM without a file is out of reach. With a file that QEMU maps privately, it reads as zeroes.
void Function::explain_start() {
    if (device_->state() == hw::DeviceState::running || std::exchange(complained_, true))
        return;
    if (!dma_.bus_master())
        spdlog::error("{}: the driver started the adapter without enabling Bus Master", name_);
    else
        spdlog::error("{}: the guest's RAM is not shared: give QEMU -object "
                      "memory-backend-memfd,id=ram,share=on,size=SIZE -machine memory-backend=ram",
                      name_);
}

void Function::give_up() {
    device_->fail();
    interrupts_.reset();
    const Guard::Trip trip = dma_.recover();
    if (!std::exchange(complained_, true))
        spdlog::error("{}: {}; the adapter does nothing until it is reset", name_,
                      trip == Guard::Trip::truncated
                          ? "the file behind the guest's RAM shrank or ran out of pages"
                          : "the guest gave up on the adapter while this process was stopped");
}

void Function::reset() {
    if (device_)
        device_->reset();
    config_ = ConfigSpace(config_.msi_kind());
    interrupts_.reset();
    dma_.set_bus_master(false);
}

void Function::unplug() {
    reset();
    plug(own_msi_kind_);
    dma_.clear();
    dma_.recover();
    interrupts_.route_intx({});
    for (u32 vector = 0; vector < hw::max_vectors; ++vector)
        interrupts_.route_vector(vector, {});
    complained_ = false;
}

} // namespace nohca::pci
