// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One function for each vfio-user command.
#include "session.hpp"

#include <fcntl.h>
#include <linux/vfio.h>
#include <sys/eventfd.h>

#include <nlohmann/json.hpp>

namespace nohca::vfio {
namespace {

using Region = pci::Function::Region;

constexpr auto invalid = fail(std::errc::invalid_argument);
constexpr auto unsupported = fail(std::errc::not_supported);

/// By VFIO's index: INTx, MSI, MSI-X.
constexpr std::array<u32, 3> irq_counts{1, 1, hw::max_vectors};

/// Takes a T from the front of `body`.
template <class T>
std::expected<T, std::errc> take(ConstBytes& body) {
    if (body.size() < sizeof(T))
        return invalid;
    return load_from<T>(std::exchange(body, body.subspan(sizeof(T))).data());
}

} // namespace

void Session::handle(Message message) {
    // This server sends no requests, so it expects no replies.
    if ((message.header.flags & Header::type_mask) != 0)
        return;

    const size_t start = replies_.size();
    replies_.resize(start + sizeof(Header));
    const Status status = dispatch(message);
    if ((message.header.flags & Header::no_reply) != 0) {
        replies_.resize(start);
        return;
    }

    Header header{
        .id = message.header.id, .command = message.header.command, .flags = Header::reply};
    if (!status) {
        replies_.resize(start + sizeof(Header));
        header.flags |= Header::failed;
        header.error = raw(status.error());
    }
    header.size = replies_.size() - start;
    store_to(&replies_[start], header);
}

pci::Status Session::dispatch(Message& message) {
    if (negotiated_ == (message.header.command == Command::version))
        return invalid;
    switch (message.header.command) {
    case Command::version:
        return version(message.body);
    case Command::dma_map:
        return dma_map(message);
    case Command::dma_unmap:
        return dma_unmap(message.body);
    case Command::device_info:
        return device_info();
    case Command::region_info:
        return region_info(message.body);
    case Command::irq_info:
        return irq_info(message.body);
    case Command::set_irqs:
        return set_irqs(message);
    case Command::region_read:
        return region_read(message.body);
    case Command::region_write:
        return region_write(message.body);
    case Command::region_write_multi:
        return region_write_multi(message.body);
    case Command::device_reset:
        function_.reset();
        return {};
    }
    return unsupported;
}

pci::Status Session::reply(ConstBytes bytes) {
    const size_t start = replies_.size();
    replies_.resize(start + bytes.size());
    std::ranges::copy(bytes, Bytes(replies_).subspan(start).begin());
    return {};
}

// The client's capabilities limit requests and descriptors, and this server sends neither.
pci::Status Session::version(ConstBytes body) {
    if (NOHCA_TRY(take<Version>(body)).major != 0)
        return unsupported;
    negotiated_ = true;
    const std::string text = nlohmann::json{{"capabilities",
                                             {{"max_msg_fds", max_descriptors},
                                              {"max_data_xfer_size", max_transfer},
                                              {"max_dma_maps", pci::DmaSpace::max_maps},
                                              {"pgsizes", pci::DmaSpace::page_size},
                                              {"write_multiple", true}}}}
                                 .dump();
    NOHCA_TRY(reply(bytes_of(Version{})));
    return reply(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
}

pci::Status Session::dma_map(Message& message) {
    const auto request = NOHCA_TRY(take<DmaMap>(message.body));
    if (message.descriptors.size() > 1)
        return invalid;
    message.descriptors.resize(1);
    const Status status =
        function_.dma().add({.address = request.address,
                             .size = request.length,
                             .file_offset = request.file_offset,
                             .readable = (request.flags & VFIO_DMA_MAP_FLAG_READ) != 0,
                             .writable = (request.flags & VFIO_DMA_MAP_FLAG_WRITE) != 0},
                            std::move(message.descriptors[0]));
    function_.guard_lease();
    return status;
}

pci::Status Session::dma_unmap(ConstBytes body) {
    const auto request = NOHCA_TRY(take<DmaUnmap>(body));
    if (request.flags == VFIO_DMA_UNMAP_FLAG_ALL)
        function_.dma().clear();
    else if (request.flags == 0)
        NOHCA_TRY(function_.dma().remove(request.address, request.length));
    else
        return unsupported;
    function_.guard_lease();
    return reply(bytes_of(request));
}

pci::Status Session::device_info() {
    return reply(bytes_of(DeviceInfo{.size = sizeof(DeviceInfo),
                                     .flags = VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
                                     .regions = VFIO_PCI_NUM_REGIONS,
                                     .irqs = irq_counts.size()}));
}

// No region can be mapped: with one that can, QEMU waits for the reply to every write.
pci::Status Session::region_info(ConstBytes body) {
    const u32 index = NOHCA_TRY(take<RegionInfo>(body)).index;
    if (index >= VFIO_PCI_NUM_REGIONS)
        return invalid;
    RegionInfo info{.size = sizeof(info), .index = index};
    info.length = pci::Function::size_of(Region{index});
    if (info.length != 0)
        info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    return reply(bytes_of(info));
}

pci::Status Session::irq_info(ConstBytes body) {
    const u32 index = NOHCA_TRY(take<IrqInfo>(body)).index;
    if (index >= irq_counts.size())
        return invalid;
    IrqInfo info{sizeof(info), VFIO_IRQ_INFO_EVENTFD, index, irq_counts[index]};
    if (index == VFIO_PCI_INTX_IRQ_INDEX)
        info.flags |= VFIO_IRQ_INFO_MASKABLE | VFIO_IRQ_INFO_AUTOMASKED;
    return reply(bytes_of(info));
}

pci::Status Session::set_irqs(Message& message) {
    auto request = NOHCA_TRY(take<SetIrqs>(message.body));
    std::vector<os::Descriptor>& events = message.descriptors;
    if (request.index >= irq_counts.size() ||
        u64{request.start} + request.count > irq_counts[request.index] ||
        (!events.empty() && events.size() != request.count))
        return invalid;
    // Whatever the client passed, writing to it must not block.
    for (const os::Descriptor& event : events)
        if (fcntl(event.get(), F_SETFL, O_NONBLOCK) < 0)
            return invalid;

    constexpr u32 route = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
    if (request.flags == (VFIO_IRQ_SET_DATA_NONE | VFIO_IRQ_SET_ACTION_TRIGGER) &&
        request.count == 0)
        request = {.flags = route, .index = request.index, .count = irq_counts[request.index]};
    events.resize(request.count);

    pci::Interrupts& interrupts = function_.interrupts();
    if (request.index != VFIO_PCI_INTX_IRQ_INDEX) {
        if (request.flags != route)
            return unsupported;
        for (u32 i = 0; i < request.count; ++i)
            interrupts.route_vector(request.start + i, std::move(events[i]));
        return {};
    }
    if (request.count != 1)
        return invalid;
    switch (request.flags) {
    case route:
        interrupts.route_intx(std::move(events[0]));
        return {};
    case VFIO_IRQ_SET_DATA_NONE | VFIO_IRQ_SET_ACTION_MASK:
    case VFIO_IRQ_SET_DATA_NONE | VFIO_IRQ_SET_ACTION_UNMASK:
        interrupts.mask_intx((request.flags & VFIO_IRQ_SET_ACTION_MASK) != 0);
        return {};
    case VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_UNMASK:
        return unmask_intx_on(std::move(events[0]));
    default:
        return unsupported;
    }
}

pci::Status Session::unmask_intx_on(os::Descriptor event) {
    unmask_watch_.reset();
    unmask_event_ = std::move(event);
    if (!unmask_event_)
        return {};
    const auto unmask = [this](u32) {
        eventfd_t count = 0;
        if (eventfd_read(unmask_event_.get(), &count) == 0)
            function_.interrupts().mask_intx(false);
    };
    try {
        // By edge, or a descriptor that stays readable would keep the server awake.
        unmask_watch_.emplace(poller_, unmask_event_.get(), unmask, EPOLLIN | EPOLLET);
    } catch (const std::system_error&) {
        return invalid;
    }
    return {};
}

pci::Status Session::region_read(ConstBytes body) {
    const auto access = NOHCA_TRY(take<RegionAccess>(body));
    if (access.count > max_transfer)
        return invalid;
    NOHCA_TRY(reply(bytes_of(access)));
    replies_.resize(replies_.size() + access.count);
    return function_.read(Region{access.region}, access.offset, Bytes(replies_).last(access.count));
}

pci::Status Session::region_write(ConstBytes body) {
    const auto access = NOHCA_TRY(take<RegionAccess>(body));
    if (access.count != body.size())
        return invalid;
    NOHCA_TRY(function_.write(Region{access.region}, access.offset, body));
    return reply(bytes_of(access));
}

pci::Status Session::region_write_multi(ConstBytes body) {
    const u64 count = NOHCA_TRY(take<u64>(body));
    if (count != body.size() / sizeof(ShortWrite))
        return invalid;
    for (u64 i = 0; i < count; ++i) {
        const auto [access, data] = NOHCA_TRY(take<ShortWrite>(body));
        if (access.count > data.size())
            return invalid;
        NOHCA_TRY(function_.write(Region{access.region}, access.offset,
                                  ConstBytes(data).first(access.count)));
    }
    return reply(bytes_of(count));
}

} // namespace nohca::vfio
