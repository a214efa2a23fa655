// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The hub's control socket, where the fabric looks like a server with an adapter for each device.
#include <poll.h>

#include "hub.hpp"

namespace nohca::process {
namespace {

using control::Reply;

/// For a process that does not answer. It is not waited for again until it has.
constexpr Time survey_patience = 500 * firmware::millisecond;

} // namespace

Reply Hub::control(const control::Request& request, control::Passed passed) {
    switch (request.verb) {
    case control::Verb::overview:
        return overview();
    case control::Verb::diagnose:
        if (request.adapter - 1 >= ledgers_.size())
            break;
        return Reply().add(diagnose(request.adapter - 1, request.command));
    case control::Verb::start_capture:
        if (!passed[0])
            break;
        if (capture_ && capture_->state().is_on())
            throw std::runtime_error("the fabric already captures to " +
                                     capture_->state().file.text());
        directory_.capturing = false;
        capture_.emplace(request.name.text(), std::move(passed[0]));
        directory_.capturing = true;
        return Reply();
    case control::Verb::stop_capture: {
        if (!capture_)
            throw std::runtime_error("the fabric is not capturing");
        survey();
        directory_.capturing = false;
        const bool ended = capture_->finish();
        const Reply reply = Reply().add(ended).add(capture_->state());
        if (ended)
            capture_.reset();
        return reply;
    }
    case control::Verb::add:
    case control::Verb::remove:
        throw std::runtime_error("this is a fabric of nohca run, whose devices are fixed");
    }
    throw std::runtime_error("the request is malformed");
}

Reply Hub::overview() {
    survey();
    Reply reply;
    reply.add(control::Overview{.adapters = directory_.card_count,
                                .processes = raw(slots_.latest()),
                                .is_fabric = true,
                                .capture = capture_ ? capture_->state() : control::CaptureState{}});
    for (u32 device = 0; device < directory_.card_count; ++device)
        reply.add(control::AdapterEntry{device + 1, hw::DeviceState::running,
                                        directory_.cards[device].mac, true, false,
                                        std::string(register_.topology().specs[device].name())});
    return reply;
}

hw::Answer Hub::diagnose(u32 device, const hw::Request& command) {
    Ledger& ledger = ledgers_[device];
    const hw::Answer answer = ledger.diagnose(command, gsi_.now());
    if (command.opcode == hw::Opcode::set_fault || command.opcode == hw::Opcode::clear_fault ||
        command.opcode == hw::Opcode::set_link_rate) {
        register_.files().show_link(device, ledger.is_link_up(), directory_.cards[device].rate());
        survey();
    }
    return answer;
}

void Hub::survey() {
    gsi_.report();
    last_survey_ = last_survey_ % INT32_MAX + 1;
    std::vector<Ledger::Source> awaited;
    for (auto& [source, client] : clients_) {
        if (client.slot == Slot::hub)
            continue;
        // One that is stopped gets no second: it takes up the latest faults when it goes on.
        if (client.survey == 0 && client.tell({Word::survey, last_survey_})) {
            client.survey = last_survey_;
            awaited.push_back(source);
        }
    }
    const Time end = gsi_.now() + survey_patience;
    for (Time now = gsi_.now(); !awaited.empty() && now < end; now = gsi_.now()) {
        std::vector<pollfd> sockets(awaited.size());
        std::ranges::transform(awaited, sockets.begin(), [this](Ledger::Source source) {
            return pollfd{.fd = clients_.at(source).mail.descriptor(), .events = POLLIN};
        });
        poll(sockets.data(), sockets.size(),
             static_cast<int>((end - now) / firmware::millisecond) + 1);
        std::erase_if(awaited, [this](Ledger::Source source) {
            Client& client = clients_.at(source);
            return !hear(client) || client.survey == 0;
        });
    }
}

void Hub::observe(const Burst& packet) {
    if (!directory_.capturing)
        return;
    firmware::roce::PacketWriter writer(packet);
    std::vector<std::byte> frame(writer.next_size());
    writer.write(frame);
    capture_->observe(frame);
}

} // namespace nohca::process
