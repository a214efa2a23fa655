// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a server does for the requests on its control socket.
#include "server.hpp"

#include "values.hpp"

namespace nohca::adapter {

using control::Reply;

Reply Server::obey(const control::Request& request, control::Passed passed) {
    lender_.recall_all();
    switch (request.verb) {
    case control::Verb::overview:
        return overview();
    case control::Verb::diagnose:
        return Reply().add(slot_numbered(request.adapter).card.device().diagnose(request.command));
    case control::Verb::add:
        if (!os::is_listening(passed[0]))
            break;
        return Reply().add(add({os::Address::of_path(request.name.text()), request.mac},
                               {std::move(passed[0]), std::move(passed[1])})
                               .entry());
    case control::Verb::remove:
        remove(slot_numbered(request.adapter), request.force != 0);
        return Reply();
    case control::Verb::start_capture:
        if (!passed[0])
            break;
        if (capture_ && capture_->state().is_on())
            throw std::runtime_error("the server already captures to " +
                                     capture_->state().file.text());
        fabric_.set_observer(nullptr);
        fabric_.set_observer(&capture_.emplace(request.name.text(), std::move(passed[0])));
        return Reply();
    case control::Verb::stop_capture:
        return stop_capture();
    }
    throw std::runtime_error("the request is malformed");
}

Reply Server::overview() const {
    const std::vector<uplink::Uplinks::Wire> wires = uplinks_.wires();
    Reply reply;
    reply.add(control::Overview{.adapters = static_cast<u32>(slots_.size()),
                                .uplinks = static_cast<u32>(wires.size()),
                                .capture = capture_ ? capture_->state() : control::CaptureState{}});
    for (const auto& slot : slots_)
        reply.add(slot->entry());
    for (const auto& [name, port] : wires)
        reply.add(control::UplinkEntry{port ? port->counters() : fabric::StagedPort::Counters{},
                                       port != nullptr, name});
    return reply;
}

Slot& Server::slot_numbered(u32 number) {
    const auto found = std::ranges::find(slots_, number, &Slot::number);
    if (found == slots_.end())
        throw std::runtime_error("the adapter has been removed");
    return **found;
}

Slot& Server::add(const AdapterOptions& options, vfio::Sockets made) {
    if (slots_.size() == control::max_adapters)
        throw std::runtime_error("a server has at most " + std::to_string(control::max_adapters) +
                                 " adapters");
    for (const auto& slot : slots_) {
        if (slot->card.device().mac() == options.mac)
            throw std::runtime_error(slot->card.function().name() + " already has the address " +
                                     values::mac_text(options.mac));
    }
    Slot& slot = *slots_.emplace_back(
        std::make_unique<Slot>(++last_number_, options.socket, std::move(made), keeper_,
                               options.mac, engine_.clock(), fabric_, quota_, msi_kind_));
    engine_.take(slot);
    return slot;
}

void Server::remove(Slot& slot, bool force) {
    if (slot.endpoint.has_client() && !force)
        throw std::runtime_error(slot.card.function().name() +
                                 " has a guest: unplug it there first, or use --force");
    slot.card.take_leave();
    engine_.give_up(slot);
    std::erase_if(slots_, [gone = &slot](const auto& each) { return each.get() == gone; });
}

/// The client asks again until the file has taken the rest.
Reply Server::stop_capture() {
    if (!capture_)
        throw std::runtime_error("the server is not capturing");
    fabric_.set_observer(nullptr);
    const bool ended = capture_->finish();
    const Reply reply = Reply().add(ended).add(capture_->state());
    if (ended)
        capture_.reset();
    return reply;
}

} // namespace nohca::adapter
