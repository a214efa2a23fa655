// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a client gives the vfio-user server: a stream of bytes, with file descriptors.
//
// The reader, the session and the PCI function are the server's own. The device behind them is the
// simulator's, so the target itself does DMA through the maps that the client has made.
#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <spdlog/spdlog.h>

#include "adapter/vfio/session.hpp"
#include "tour.hpp"

namespace nohca::fuzz {
namespace {

using vfio::Command;
using Region = pci::Function::Region;

constexpr u64 ram_size = 16 * sim::page_size;

enum class Passed : u8 { nothing, ram, event, two_events };

struct ClientMessage {
    Message bytes;
    Passed passed;
};

template <class... Parts>
ClientMessage message(Command command, Passed passed, const Parts&... parts) {
    constexpr u32 size = (sizeof(vfio::Header) + ... + sizeof(Parts));
    Message bytes(size);
    std::byte* end = bytes.data();
    const auto append = [&](const auto& part) {
        store_to(end, part);
        end += sizeof(part);
    };
    append(vfio::Header{.command = command, .size = size});
    (append(parts), ...);
    return {bytes, passed};
}

ClientMessage write(Region region, u64 offset, u32 value) {
    return message(Command::region_write, {}, vfio::RegionAccess{offset, raw(region), 4}, value);
}

ClientMessage write(hw::Register which, u32 value) {
    return write(Region::registers, raw(which), value);
}

ClientMessage read(Region region, u64 offset, u32 count = 4) {
    return message(Command::region_read, {}, vfio::RegionAccess{offset, raw(region), count});
}

ClientMessage set_irqs(u32 flags, u32 index, u32 count, Passed passed) {
    return message(Command::set_irqs, passed,
                   vfio::SetIrqs{sizeof(vfio::SetIrqs), flags, index, 0, count});
}

/// In the order of a client's start, so that a run of neighbours makes sense.
std::vector<ClientMessage> samples_for(u64 ram) {
    constexpr u32 both_ways = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE;
    constexpr u32 route = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
    constexpr u32 intx = VFIO_PCI_INTX_IRQ_INDEX;
    constexpr u32 msix = VFIO_PCI_MSIX_IRQ_INDEX;
    const auto map = [](Passed passed, u32 flags, u64 address) {
        return message(Command::dma_map, passed,
                       vfio::DmaMap{sizeof(vfio::DmaMap), flags, 0, address, ram_size});
    };
    const auto unmap = [](u32 flags, u64 address, u64 length) {
        return message(Command::dma_unmap, {},
                       vfio::DmaUnmap{sizeof(vfio::DmaUnmap), flags, address, length});
    };
    const vfio::ShortWrite wake{{0, raw(Region::doorbells), 4}};
    std::vector<ClientMessage> all{
        message(Command::version, {}, vfio::Version{}),
        map(Passed::ram, both_ways, ram),
        write(Region::config, PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER),
        set_irqs(route, intx, 1, Passed::event),
        write(hw::Register::control_block_low, static_cast<u32>(ram)),
        write(hw::Register::control_block_high, ram >> 32),
        write(hw::Register::control, raw(hw::Control::start)),
        write(hw::Register::mailbox_producer, 1),

        read(Region::registers, raw(hw::Register::interrupt_status)),
        read(Region::registers, hw::msix_pending_offset),
        read(Region::config, 0, 256),
        set_irqs(route, msix, 2, Passed::two_events),
        set_irqs(VFIO_IRQ_SET_DATA_NONE | VFIO_IRQ_SET_ACTION_TRIGGER, msix, 0, {}),
        set_irqs(VFIO_IRQ_SET_DATA_NONE | VFIO_IRQ_SET_ACTION_MASK, intx, 1, {}),
        set_irqs(VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_UNMASK, intx, 1, Passed::event),
        message(Command::region_write_multi, {}, u64{2}, wake, wake),
        message(Command::device_info, {}, vfio::DeviceInfo{}),
        message(Command::region_info, {}, vfio::RegionInfo{}),
        message(Command::irq_info, {}, vfio::IrqInfo{}),
        map(Passed::ram, VFIO_DMA_MAP_FLAG_READ, ram + ram_size),
        map(Passed::nothing, both_ways, 0),
        unmap(0, ram, ram_size),
        unmap(VFIO_DMA_UNMAP_FLAG_ALL, 0, 0),
        write(hw::Register::control, raw(hw::Control::reset)),
        message(Command::device_reset, {}),
    };
    for (u32 offset = PCI_STD_HEADER_SIZEOF; offset < 2 * PCI_STD_HEADER_SIZEOF; offset += 4)
        all.push_back(write(Region::config, offset, 0x8000'8000));
    return all;
}

class Server : Pinned {
public:
    /// How the bytes of a message arrive.
    enum class Delivery : u8 { whole, split, with_wrong_descriptors };

    Server() {
        spdlog::set_level(spdlog::level::off);
        os::check(ftruncate(ram_.get(), ram_size), "cannot size the guest's RAM");
        host_.dma().expect_faults();
        host_.adapter().may_always_allocate = true;
    }

    size_t samples() const { return samples_.size(); }

    void connect() {
        std::ranges::fill(block_.bytes(), std::byte{});
        at<hw::ControlBlock>(block_.bytes()).lease.store(1);
        at<hw::ControlBlock>(block_.bytes()).page_shift = hw::min_page_shift;
        first_free_descriptor_ = os::Descriptor(dup(ram_.get())).get();
        reader_ = std::make_unique<vfio::MessageReader>();
        session_.emplace(function_, poller_);
    }

    void disconnect() {
        session_.reset();
        reader_.reset();
        host_.adapter().write_register(raw(hw::Register::control_block_low), 0);
        host_.adapter().write_register(raw(hw::Register::control_block_high), 0);
        if (host_.adapter().allocated_bytes() != 0)
            sim::complain("firmware holds memory after its client has gone");
        if (os::Descriptor(dup(ram_.get())).get() != first_free_descriptor_)
            sim::complain("a client's file descriptor is still open");
    }

    void send(size_t sample, const Edits& edits, Delivery delivery) {
        auto [bytes, passed] = samples_[sample];
        edits.apply(bytes, handles_);
        if (delivery == Delivery::with_wrong_descriptors)
            passed = static_cast<Passed>((raw(passed) + 1) % 4);
        const size_t first = delivery == Delivery::split ? sample % bytes.size() : 0;
        feed(ConstBytes(bytes).first(first), {});
        feed(ConstBytes(bytes).subspan(first), open(passed));
    }

    /// The first few samples take a client from nothing to a running device.
    void bring_up(size_t count) {
        for (size_t sample = 0; sample < count; ++sample)
            send(sample, {}, Delivery::whole);
    }

    /// Touches both ends of what an address leads to.
    void do_dma(firmware::DmaDirection direction, const Edits& edits) {
        std::array<u64, 2> range{ram_address_, ram_size};
        edits.apply(bytes_of(range), handles_);
        const Bytes memory = function_.dma().translate(range[0], range[1], direction);
        if (memory.size() > std::min(range[1], ram_size))
            sim::complain("a DMA address leads to more than was asked for, or than there is");
        if (memory.empty())
            return;
        for (volatile std::byte* end : {&memory.front(), &memory.back()}) {
            const std::byte value = *end;
            if (direction == firmware::DmaDirection::write)
                *end = value;
        }
    }

private:
    std::vector<os::Descriptor> open(Passed passed) const {
        std::vector<os::Descriptor> all;
        if (passed == Passed::ram)
            all.emplace_back(dup(ram_.get()));
        for (u8 count = raw(Passed::event); count <= raw(passed); ++count)
            all.emplace_back(eventfd(1, 0));
        return all;
    }

    /// As the endpoint does. After an error in the stream, the client is dropped.
    void feed(ConstBytes bytes, std::vector<os::Descriptor> descriptors) {
        if (!reader_ || bytes.empty())
            return;
        const Bytes space = reader_->space();
        if (space.size() < bytes.size())
            sim::complain("the reader has no room");
        std::ranges::copy(bytes, space.begin());
        reader_->received(bytes.size(), std::move(descriptors));
        auto next = reader_->next();
        for (; next && *next; next = reader_->next())
            handle(std::move(**next));
        if (!next)
            reader_.reset();
    }

    void handle(vfio::Message message) {
        // The reader's buffer would hide a read past the end of the body.
        const Message body(message.body.begin(), message.body.end());
        message.body = body;
        session_->handle(std::move(message));
        const Message reply = std::exchange(session_->replies(), {});
        if (!reply.empty() && load_from<vfio::Header>(reply.data()).size != reply.size())
            sim::complain("a reply has another size than its header says");

        host_.adapter().device().run_command();
        if (host_.adapter().take_interrupts() != 0)
            function_.interrupts().raise(0);
        function_.finish_round();
        poller_.dispatch(0);
    }

    sim::World world_;
    sim::Host& host_ = world_.add_host({.start = false});
    sim::DmaBuffer block_{host_.dma(), sizeof(hw::ControlBlock), {.contiguous = true}};
    const u64 ram_address_ = block_.pages()[0];
    const Handles handles_{0,       ~u64{0}, -sim::page_size, ram_address_, ram_address_ + ram_size,
                           ram_size};
    const std::vector<ClientMessage> samples_ = samples_for(ram_address_);

    os::Descriptor ram_{memfd_create("ram", 0)};
    os::Poller poller_;
    pci::Function function_{host_.adapter().device(), "fuzz"};
    std::unique_ptr<vfio::MessageReader> reader_;
    std::optional<vfio::Session> session_;
    int first_free_descriptor_ = -1;
};

} // namespace

Target vfio_user() {
    static Server server;
    const auto sends = [](Server::Delivery delivery) {
        return Move{server.samples(), [delivery](size_t sample, const Edits& edits) {
                        server.send(sample, edits, delivery);
                    }};
    };
    const Move bring_up{8, [](size_t sample, const Edits&) { server.bring_up(sample + 1); }};
    const Move dma{2, [](size_t sample, const Edits& edits) {
                       server.do_dma(static_cast<firmware::DmaDirection>(sample), edits);
                   }};
    return {[] { server.connect(); },
            {sends(Server::Delivery::whole), sends(Server::Delivery::split),
             sends(Server::Delivery::with_wrong_descriptors), bring_up, dma},
            [] { server.disconnect(); }};
}

} // namespace nohca::fuzz
