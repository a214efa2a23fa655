// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a device gives the driver core and the queue code: answers, completions and events.
//
// The real firmware runs underneath, so each answer starts out right. The driver cannot be rewound,
// and so each input has a small world of its own.
#include <nohca/queues/phase_ring.hpp>

#include "tour.hpp"

namespace nohca::fuzz {
namespace {

using namespace sim;

/// The driver's tables grow with this limit, and zeroing them would be most of an input's cost.
constexpr u32 few_qps = 64;

/// A ring that the device fills, with the record that starts with its consumer index.
struct FilledRing {
    Bytes memory;
    hw::RingShape shape;

    /// Writes the next entry. The edits may spoil its phase too.
    template <class Tail>
    void push(Tail tail, const Edits& edits, const Handles& handles) const {
        const u32 consumer = at<Shared<u32>>(memory).load();
        const auto ring = queues::PhaseRing<Tail>::after_record(memory.data(), shape, consumer);
        const u32 index = consumer + ring.count();
        tail.phase = hw::phase_of(index, shape.depth);
        edits.apply(bytes_of(tail), handles);
        *ring.slot(index) = tail;
    }
};

/// A process or a kernel client with a CQ, an SRQ, and two QPs whose requests stay outstanding.
struct Client {
    struct Side {
        u32 owner;
        u16 next_index;
    };

    Cq* cq = nullptr;
    FilledRing entries;
    Srq* srq = nullptr;
    std::array<Qp*, 2> qps{};
    std::array<Side, 4> sides{}; ///< each QP's sends, then its receives
    std::set<u64> outstanding;
    Message buffer = Message(24);
};

class Run : Pinned {
public:
    Run() {
        world_.network().rings = {.ring = page_size, .reserve = page_size / 4};
        host_ = &world_.add_host({.vectors = 1, .scatter = false, .watch_time = 0, .start = false});
        host_->dma().expect_faults();
        host_->adapter().on_command = [this](const hw::Request& request) { see(request); };
        host_->adapter().on_answer = [this] { falsify(); };
    }

    /// The lies may have left objects in the adapter. A dead one is not asked to account for them.
    ~Run() {
        host_->die("the input has ended");
        for (const auto& client : clients_) {
            if (client && client->cq)
                poll(*client);
        }
        lies_.clear();
        host_->stop();
    }

    /// Edits the answer that comes after `count` others.
    void lie(size_t count, const Edits& edits) { lies_[answers_ + count] = edits; }

    void run_exercise(size_t which, bool kernel) {
        error_of([&] { tour()[which](process(kernel)); });
    }

    /// A client that could not make its queues does nothing.
    void as_client(bool kernel, const std::function<void(Client&)>& act) {
        error_of([&] {
            if (!clients_[kernel])
                furnish(*(clients_[kernel] = std::make_unique<Client>()), process(kernel));
            if (clients_[kernel]->qps[1])
                act(*clients_[kernel]);
        });
    }

    void complete(Client& client, size_t side, u8 flags, const Edits& edits) {
        auto& [owner, index] = client.sides[side];
        client.entries.push(hw::Completion{.byte_count = 8,
                                           .owner = owner,
                                           .index = index++,
                                           .opcode = side % 2 == 0
                                                         ? hw::completion_of(hw::SendOpcode::read)
                                                         : hw::CompletionOpcode::receive,
                                           .flags = Flags<hw::CompletionFlag>::from_bits(flags)},
                            edits, handles_);
    }

    void raise(hw::EventType type, const Edits& edits) {
        const u32 object =
            (type >= hw::EventType::qp_established && type < hw::EventType::srq_limit) ||
                    type == hw::EventType::page_fault
                ? raw(hw::QpNum::gsi) + 1
                : 1;
        events_.push(hw::Event{.object = object, .type = type}, edits, handles_);
        nohca_core_interrupt(host_->core(), 0);
    }

    /// Whatever the device says, a request completes at most once.
    static void poll(Client& client) {
        client.cq->arm();
        while (const auto completion = client.cq->poll()) {
            if (client.outstanding.erase(completion->id) == 0)
                complain("a completion names a request that is not outstanding");
        }
    }

    void post(Client& client) {
        // Only a process's addresses are pointers.
        const bool kernel = client.qps[0]->process().is_kernel();
        const std::vector<Sge> sges{
            {kernel ? page_size : reinterpret_cast<uintptr_t>(client.buffer.data()),
             static_cast<u32>(client.buffer.size()), 0}};
        const auto next_id = [&] { return *client.outstanding.insert(++last_id_).first; };
        client.qps[0]->post_receive(next_id(), sges);
        client.srq->post(next_id(), sges);
        for (Qp* qp : client.qps)
            qp->post({.id = next_id(), .opcode = hw::SendOpcode::read, .sges = sges});
    }

    void resize(Client& client) {
        client.srq->resize(2 * client.srq->capacity() % 64 + 4);
        if (!client.cq->queue())
            return;
        client.cq->resize(client.cq->capacity() == 7 ? 15 : 7);
        client.entries = {client.cq->ring(),
                          {client.cq->capacity() + 1, client.entries.shape.stride}};
    }

    void wait(Time duration) { world_.run_for(duration); }
    void stop_adapter() { host_->adapter().paused = true; }

private:
    Process& process(bool kernel) {
        if (!started_)
            started_ = error_of([&] { host_->start(); }) == 0;
        // The provider would fail to allocate its table of owners.
        if (!*started_ || (!kernel && host_->caps().max_qps > 1U << 16))
            throw Error(ENODEV);
        if (!processes_[kernel])
            processes_[kernel] = kernel ? &host_->kernel_client() : &host_->spawn();
        return *processes_[kernel];
    }

    void furnish(Client& client, Process& process) {
        CqOptions options{.entries = 7};
        options.flags.set(hw::CqFlag::payload_in_entry, !process.is_kernel());
        client.cq = &process.create_cq(options);
        client.entries = {memory_, load_from<hw::CreateCq>(request_.payload.data()).shape};
        client.srq = &process.create_srq(4, 1);
        for (size_t i = 0; i < client.qps.size(); ++i) {
            Qp& qp = process.create_qp({hw::QpType::rc,
                                        {4, 1},
                                        {4, 1},
                                        client.cq,
                                        client.cq,
                                        i == 0 ? nullptr : client.srq});
            const auto made = load_from<hw::CreateQp>(request_.payload.data());
            client.sides[2 * i].owner = made.send_owner;
            client.sides[2 * i + 1].owner = made.receive_owner;
            // In this state a QP takes requests, and the adapter leaves them alone.
            qp.bring_up(qp.attributes_towards(qp));
            qp.move_to(hw::QpState::sqd);
            client.qps[i] = &qp;
        }
        post(client);
    }

    void see(const hw::Request& request) {
        hw::ControlBlock& block = control_block(*host_);
        answer_ = &block.answers[&request - block.requests.data()];
        request_ = request;
        if (request.opcode == hw::Opcode::create_cq || request.opcode == hw::Opcode::create_eq)
            memory_ = memory_of(*host_, load_from<hw::Buffer>(request.payload.data()));
        if (request.opcode == hw::Opcode::create_eq)
            events_ = {memory_, load_from<hw::CreateEq>(request.payload.data()).shape};
    }

    void falsify() {
        if (request_.opcode == hw::Opcode::query_device)
            at<hw::DeviceInfo>(answer_->payload).limits.max_qps = few_qps;
        const auto lie = lies_.find(answers_++);
        if (lie == lies_.end())
            return;
        // The edits see the tag, the status and the phase, and then the payload.
        const Bytes bytes = bytes_of(*answer_);
        constexpr size_t trailer = sizeof(hw::Answer) - hw::mailbox_payload;
        const size_t length = trailer + used_part(answer_->payload).size();
        std::ranges::rotate(bytes, bytes.end() - trailer);
        lie->second.apply(bytes.first(length), handles_);
        std::ranges::rotate(bytes, bytes.begin() + trailer);
    }

    const Handles handles_{0, 1, 2, 3, 4, 5, ~u64{0}, u64{1} << 31};
    std::map<size_t, Edits> lies_;
    size_t answers_ = 0;
    hw::Request request_{};
    hw::Answer* answer_ = nullptr;
    Bytes memory_;
    FilledRing events_;
    std::array<std::unique_ptr<Client>, 2> clients_;
    std::array<Process*, 2> processes_{};
    std::optional<bool> started_;
    u64 last_id_ = 0;
    World world_;
    Host* host_ = nullptr;
};

std::optional<Run> run;

/// A move with each of `samples` for a process, and again for the kernel.
Move by_client(size_t samples, const std::function<void(Client&, size_t, const Edits&)>& act) {
    return {2 * samples, [=](size_t sample, const Edits& edits) {
                run->as_client(sample >= samples,
                               [&](Client& client) { act(client, sample % samples, edits); });
            }};
}

void act(Client& client, size_t which, const Edits&) {
    switch (which) {
    case 0:
        return Run::poll(client);
    case 1:
        return run->post(client);
    case 2:
        return run->resize(client);
    case 3:
        return run->wait(millisecond);
    case 4:
        run->stop_adapter();
        return run->wait(6 * second);
    default:
        Qp& qp = *client.qps[which % 2];
        qp.move_to(which < 7 ? hw::QpState::reset : hw::QpState::error);
    }
}

} // namespace

Target answers() {
    const Move lie{32, [](size_t count, const Edits& edits) { run->lie(count, edits); }};
    const Move exercise{2 * tour().size(), [](size_t sample, const Edits&) {
                            run->run_exercise(sample / 2, sample % 2 != 0);
                        }};
    // On each side, with each flag and with none.
    const Move complete = by_client(4 * 9, [](Client& client, size_t sample, const Edits& edits) {
        run->complete(client, sample % 4, static_cast<u8>(1U << sample / 4), edits);
    });
    const Move raise =
        by_client(raw(hw::EventType::page_fault) + 1, [](Client&, size_t type, const Edits& edits) {
            run->raise(static_cast<hw::EventType>(type), edits);
        });
    return {[] { run.emplace(); },
            {lie, exercise, complete, raise, by_client(9, act)},
            [] { run.reset(); },
            12};
}

} // namespace nohca::fuzz
