// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Random sequences of verbs, run on the product and on the model, which must agree.
#include <cstring>

#include "model.hpp"

namespace nohca::sim {
namespace {

class RandomVerbs : Pinned {
public:
    RandomVerbs(u64 seed, const Variant& variant) : world_(seed), random_(seed) {
        world_.network().path = variant.path;
        for (int i = 0; i < 2; ++i) {
            Host& host = world_.add_host({.vectors = 1});
            add_side(variant.kernel ? host.kernel_client() : host.spawn());
        }
        for (u32 pair = 0; pair < pairs; ++pair)
            create_pair(pair);
    }

    void step() {
        const u32 pair = random_.below(pairs);
        const u32 index = random_.below(2);
        Side& side = sides_[index];
        End& end = side.ends[pair];
        const u32 dice = random_.below(100);
        if (end.model->state() != QpState::rts && dice < 40)
            recover(end);
        else if (dice < 35)
            post_transfer(side, end, sides_[1 - index]);
        else if (dice < 55)
            post_receive(side, end);
        else if (dice < 65)
            post_key_change(side, end);
        else if (dice < 90)
            poll(side, random_.below(2), random_.between(1, 6));
        else if (dice < 95)
            modify(end, random_.pick({QpState::sqd, QpState{static_cast<u8>(random_.below(7))}}));
        else if (dice < 99)
            replace_region(side);
        else
            create_pair(pair);
    }

    void finish() {
        for (Side& side : sides_) {
            poll(side, 0, 100);
            poll(side, 1, 100);
        }
    }

    /// How often each status was seen, so that a test can tell that the sequences get somewhere.
    static inline std::map<Status, u32> seen;

private:
    static constexpr u32 pairs = 3;
    static constexpr u32 size = 4096;
    static constexpr u32 slot_size = 1024;

    struct End {
        Qp* real = nullptr;
        std::unique_ptr<model::Qp> model;
        End* peer = nullptr;
    };

    struct Area {
        Region& real;
        model::Memory memory;
        model::Grant* grant;
    };

    struct Alias {
        model::Alias model;
        FastRegion* fast;
    };

    struct Side {
        Process& process;
        Region& source = process.create_region(size).randomize();
        Region& sink = process.create_region(size);
        model::Memory sunk = model::Memory(size);
        std::array<Cq*, 2> cqs{&process.create_cq({.entries = 31}),
                               &process.create_cq({.entries = 31})};
        Srq& srq = process.create_srq(model::Qp::depth);
        model::ReceiveQueue srq_model;
        std::map<u64, Region*> inboxes; ///< by the id of their receive
        std::deque<Area> areas;
        std::deque<model::Grant> grants;
        std::deque<Alias> aliases;
        std::array<End, pairs> ends;
    };

    void add_side(Process& process) {
        Side& side = sides_.emplace_back(process);
        for (const auto kind : {model::AliasKind::window_1, model::AliasKind::window_2}) {
            FastRegion* fast = process.is_kernel() ? &process.create_fast_region(1) : nullptr;
            const hw::Key key = fast ? fast->key() : process.create_window(raw(kind) + 1).key();
            side.aliases.push_back(
                {{fast ? model::AliasKind::fast : kind, &side.grants.emplace_back(key)}, fast});
        }
        add_region(side);
        add_region(side);
    }

    void add_region(Side& side) {
        const Flags<Access> access =
            random_.chance(0.8) ? full_access : Flags<Access>{Access::remote_read, Access::bind};
        Region& region = side.process.create_region(size, {.access = access}).randomize();
        Area& area = side.areas.emplace_back(region, region.contents());
        area.grant = &side.grants.emplace_back(region.key(), true, &area.memory, region.iova(),
                                               region.iova(), size, access);
    }

    void replace_region(Side& side) {
        Area& area = recent(side.areas);
        const bool used = std::ranges::any_of(side.aliases, [&](const Alias& alias) {
            return alias.model.current->valid && alias.model.current->memory == &area.memory;
        });
        // Pages under a fast region are its owner's to keep.
        if (!area.grant->valid || (used && side.process.is_kernel()))
            return;
        EXPECT_REFUSED(used ? EBUSY : 0, area.real.deregister());
        area.grant->valid = used;
        add_region(side);
    }

    /// Mostly one of the last few.
    template <class T>
    T& recent(std::deque<T>& all) {
        const size_t reach = random_.chance(0.9) ? std::min<size_t>(all.size(), 2) : all.size();
        return all[all.size() - 1 - random_.below(reach)];
    }

    void create_pair(u32 pair) {
        const bool reliable = random_.chance(0.7);
        for (u32 index = 0; index < 2; ++index) {
            Side& side = sides_[index];
            End& end = side.ends[pair];
            if (end.real) {
                side.process.destroy(*end.real);
                end.model->modify(QpState::reset);
                // Kept, so that no new QP has the address by which a window knows its own.
                destroyed_.push_back(std::move(end.model));
            }
            const bool shares = reliable && random_.chance(0.5);
            end.real = &side.process.create_qp({.type = reliable ? QpType::rc : QpType::uc,
                                                .send = {model::Qp::depth, 1, 64},
                                                .receive = {model::Qp::depth, 1},
                                                .send_cq = side.cqs[random_.below(2)],
                                                .receive_cq = side.cqs[random_.below(2)],
                                                .srq = shares ? &side.srq : nullptr});
            end.model = std::make_unique<model::Qp>();
            end.model->reliable = reliable;
            end.model->srq = shares ? &side.srq_model : nullptr;
            end.peer = &sides_[1 - index].ends[pair];
        }
        for (Side& side : sides_)
            side.ends[pair].model->peer = side.ends[pair].peer->model.get();
        for (Side& side : sides_)
            recover(side.ends[pair]);
    }

    void modify(End& end, QpState next) {
        nohca_qp_attr attributes = end.real->attributes_towards(
            *end.peer->real,
            {.mtu = hw::Mtu::bytes_256, .timeout = 10, .retry_count = 0, .rnr_retry = 0});
        // The peer may have carried on from where it was.
        const nohca_qp_attr theirs = end.peer->real->query();
        attributes.send_psn = theirs.receive_psn;
        attributes.receive_psn = theirs.send_psn;
        EXPECT_REFUSED(end.model->modify(next), end.real->move_to(next, attributes));
        compare(end);
    }

    /// Moves towards RTS, and mostly all the way.
    void recover(End& end) {
        do {
            const QpState now = end.model->state();
            modify(end, now == QpState::error ? QpState::reset
                        : now < QpState::rts  ? QpState{static_cast<u8>(raw(now) + 1)}
                                              : QpState::rts);
        } while (end.model->state() != QpState::rts && random_.chance(0.9));
    }

    void post_receive(Side& side, End& end) {
        const model::Receive receive{++last_id_, random_.chance(0.95) ? slot_size : 100};
        const int expected = end.model->post_receive(receive);
        Region& inbox = expected == 0 ? side.process.create_region(receive.room) : side.sink;
        side.inboxes[receive.id] = &inbox;
        if (end.model->srq)
            EXPECT_REFUSED(expected, side.srq.post(receive.id, {inbox.sge()}));
        else
            EXPECT_REFUSED(expected, end.real->post_receive(receive.id, {inbox.sge()}));
        compare(end);
    }

    void post_transfer(Side& side, End& end, Side& other) {
        Op opcode = random_.pick({Op::send, Op::send, Op::write, Op::write, Op::write_immediate,
                                  Op::read, Op::fetch_add, Op::send_invalidate});
        if (!end.model->reliable && opcode >= Op::read)
            opcode = Op::send;
        // The last packet of a write with immediate can be refused after the others have landed.
        const u32 length = opcode == Op::fetch_add ? 8
                           : opcode == Op::write_immediate
                               ? random_.between(1, 256)
                               : random_.between(1, random_.pick({64U, slot_size}));
        const u32 offset = random_.below(size - length);
        model::Request request{.opcode = opcode,
                               .bad_local_key = random_.chance(0.03),
                               .data = side.source.contents(offset, length),
                               .sink = &side.sunk,
                               .operand = random_.next(),
                               .alias = &other.aliases[random_.below(2)].model};
        request.grant = opcode == Op::send_invalidate || random_.chance(0.2)
                            ? request.alias->current
                        : random_.chance(0.9) ? recent(other.areas).grant
                                              : &recent(other.grants);
        request.address = request.grant->address + u64{random_.below(size / 2 / 8)} * 8;

        Send send{.sges = {hw::fetches(opcode) ? side.sink.sge(0, length)
                                               : side.source.sge(offset, length)},
                  .remote = {request.address, request.grant->key},
                  .operand = request.operand};
        send.sges[0].key ^= request.bad_local_key ? 1 : 0;
        post(end, request, send, !hw::fetches(opcode) && !request.bad_local_key && length <= 64);
    }

    void post_key_change(Side& side, End& end) {
        // Behind a request that is yet to fail, a change may or may not take place.
        if (end.model->state() == QpState::sqd)
            return;
        Alias& alias = side.aliases[random_.below(2)];
        model::Request request{.opcode = Op::local_invalidate, .alias = &alias.model};
        Send send{.remote = {0, alias.model.current->key}};
        if (random_.chance(0.3))
            return post(end, request, send);

        Area& area = recent(side.areas);
        if (alias.fast && !area.grant->valid)
            return;
        const u32 offset = random_.below(64) * 8;
        const bool writes =
            random_.chance(0.8) && (!alias.fast || area.grant->access == full_access);
        model::Grant& next = side.grants.emplace_back(*area.grant);
        next.key =
            with_tag(send.remote.key,
                     raw(side.grants[&alias == &side.aliases[0] ? 0 : 1].key) + side.grants.size());
        next.valid = false;
        next.address += offset;
        next.length = random_.between(size / 2, size - offset);
        next.access = writes ? hw::remote_access : Access::remote_read;
        next.region = alias.fast ? nullptr : area.grant;

        request.opcode = alias.fast ? Op::fast_register : Op::bind_window;
        request.grant = &next;
        send.remote = {next.address, next.key};
        send.bind = {next.length, area.real.key(), next.access,
                     static_cast<u8>(raw(alias.model.kind) + 1)};
        if (alias.fast) {
            alias.fast->load(area.real.memory().pages());
            send.registration = {alias.fast, next.length,
                                 writes ? next.access | Access::local_write : next.access};
        }
        post(end, request, send);
    }

    static hw::Key with_tag(hw::Key key, u64 tag) {
        return hw::Key{(raw(key) & ~0xffU) | static_cast<u8>(tag)};
    }

    void post(End& end, model::Request& request, Send& send, bool may_be_inline = false) {
        send.id = request.id = ++last_id_;
        send.opcode = request.opcode;
        request.signalled = random_.chance(0.7);
        // Without a fence, a read may see what a later request has written.
        send.flags = Flags<SendFlag>{SendFlag::fence}
                         .set(SendFlag::signalled, request.signalled)
                         .set(SendFlag::inline_data, may_be_inline && random_.chance(0.5));
        EXPECT_REFUSED(end.model->post(request), end.real->post(send));
        compare(end);
    }

    void poll(Side& side, u32 which, u32 most) {
        Cq& cq = *side.cqs[which];
        for (u32 i = 0; i < most; ++i) {
            const std::optional<Completion> got = cq.poll();
            if (!got) {
                for (const End& end : side.ends) {
                    ASSERT_FALSE(&end.real->send_cq() == &cq && end.model->has_completions(false));
                    ASSERT_FALSE(&end.real->receive_cq() == &cq &&
                                 end.model->has_completions(true));
                }
                return;
            }
            const auto* end = std::ranges::find(side.ends, got->qp, &End::real);
            ASSERT_NE(end, side.ends.end());
            const auto expected = end->model->poll(hw::is_receive(got->opcode));
            ASSERT_TRUE(expected) << "nothing is due, yet " << got->id << " completed";
            ASSERT_EQ(got->id, expected->id);
            ASSERT_EQ(+raw(got->status), +raw(expected->status));
            ++seen[got->status];
            if (!expected->data.empty()) {
                ASSERT_TRUE(side.inboxes[got->id]->contents(0, got->length) == expected->data);
            }
        }
    }

    /// Waits out the one timeout that a request can take.
    void compare(const End& end) {
        world_.run_for(5 * millisecond);
        for (const End* each : {&end, static_cast<const End*>(end.peer)}) {
            const QpState state = each->real->state();
            ASSERT_EQ(+raw(state), +raw(each->model->state()));
            // A query is how a process learns that its QP has failed in RTR, and takes sends now.
            if (auto* queues = each->real->queues(); queues && state == QpState::error)
                queues->enter(state);
        }
        const auto same = [](const Region& real, const model::Memory& memory) {
            return std::memcmp(real.bytes().data(), memory.data(), size) == 0;
        };
        for (const Side& side : sides_) {
            ASSERT_TRUE(same(side.sink, side.sunk));
            for (const Area& area : side.areas)
                ASSERT_TRUE(same(area.real, area.memory));
        }
    }

    World world_;
    Random random_;
    std::deque<Side> sides_;
    std::vector<std::unique_ptr<model::Qp>> destroyed_;
    u64 last_id_ = 0;
};

struct Model : testing::TestWithParam<Variant> {};
NOHCA_VARIANTS(Model, NOHCA_USERS, NOHCA_KERNEL);

// --gtest_shuffle --gtest_repeat=N tries other seeds.
TEST_P(Model, AgreesWithRandomSequences) {
    const u64 base = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
    RandomVerbs::seen.clear();
    for (u64 run = 0; run < 4; ++run) {
        const u64 seed = base * 100 + run * 8 + raw(GetParam().path) + (GetParam().kernel ? 4 : 0);
        RandomVerbs verbs(seed, GetParam());
        for (int step = 0; step < 800; ++step) {
            verbs.step();
            ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
        }
        verbs.finish();
    }
    EXPECT_GT(RandomVerbs::seen[Status::success], 200U);
    EXPECT_GE(RandomVerbs::seen.size(), 6U);
}

} // namespace
} // namespace nohca::sim
