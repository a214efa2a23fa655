// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// XRC: one connection that reaches the SRQs of several processes.
#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

/// A process on the target's host, with an SRQ in the domain.
struct Member {
    explicit Member(Process& domain)
        : process(domain.host().spawn()), srq(&process.create_srq(64, 2, {domain.pd(), &cq})) {}

    Process& process;
    Cq& cq = process.create_cq();
    Region& memory = process.create_region(16384);
    Srq* srq;
};

struct Xrc : Verbs {
    Xrc() { connect(initiator, target, {.rnr_retry = 0}); }

    static Send to(const Member& member, Send request) {
        request.srq = member.srq->number();
        request.remote = member.memory.at();
        return request;
    }

    bool reached(const Member& member, u32 length) const {
        return same_bytes(local.bytes().first(length), member.memory.bytes().first(length));
    }

    Process& domain = b.host().kernel_client();
    Member one{domain};
    Member other{domain};
    Qp& initiator = a.create_qp({.type = QpType::xrc_send, .receive = {}});
    Qp& target = domain.create_qp({.type = QpType::xrc_receive, .send = {}, .receive = {}});
};
NOHCA_VARIANTS(Xrc, NOHCA_USERS);

TEST_P(Xrc, EachMessageGoesToTheSrqThatItNames) {
    for (const u32 length : {0U, 1U, 1024U, 5000U}) {
        for (Member* member : {&one, &other}) {
            local.randomize();
            member->srq->post(length, {member->memory.sge()});
            EXPECT_TRUE(initiator.run(to(*member, send(1, length))).ok());
            const Completion received = expect_one(member->cq, {length});
            EXPECT_EQ(received.length, length);
            EXPECT_EQ(received.source_qp, target.number());
            EXPECT_TRUE(reached(*member, length));
        }
    }
}

TEST_P(Xrc, WritesReadsAndAtomicsUseThePdOfTheSrq) {
    EXPECT_TRUE(initiator.run(to(one, write(1, 5000))).ok());
    EXPECT_TRUE(reached(one, 5000));
    other.memory.randomize();
    EXPECT_TRUE(initiator.run(to(other, read(2, 5000))).ok());
    EXPECT_TRUE(reached(other, 5000));
    const auto before = load_from<u64>(one.memory.bytes().data());
    EXPECT_TRUE(initiator.run(to(one, fetch_add(3, 5))).ok());
    EXPECT_EQ(load_from<u64>(one.memory.bytes().data()), before + 5);

    Send crossed = to(one, write(4));
    crossed.remote = other.memory.at();
    EXPECT_EQ(initiator.run(crossed).status, Status::remote_access);
}

TEST_P(Xrc, AnSrqOfAnotherDomainIsOutOfReach) {
    Member stranger(b.host().kernel_client());
    stranger.srq->post(1, {stranger.memory.sge()});
    EXPECT_EQ(initiator.run(to(stranger, send(1))).status, Status::remote_invalid_request);
    expect_completions(stranger.cq, {});
    expect_events(target, {EventType::qp_request_error, EventType::qp_last_wqe});
    EXPECT_SAYS(why(b), text("there is no SRQ %u in the XRC domain", stranger.srq->number()));
}

TEST_P(Xrc, APlainSrqIsOutOfReach) {
    Send request = send(1);
    request.srq = b.create_srq(4).number();
    EXPECT_EQ(initiator.run(request).status, Status::remote_invalid_request);
}

TEST_P(Xrc, AnEmptySrqGivesRnr) {
    other.srq->post(1, {other.memory.sge()});
    EXPECT_EQ(initiator.run(to(one, send(1))).status, Status::rnr_retries_exceeded);
}

TEST_P(Xrc, AnSrqCanGoInTheMiddleOfAMessage) {
    one.srq->post(1, {one.memory.sge()});
    bool held_back = true;
    intercept([&](Burst& packet) { return packet.first() || !held_back; });
    initiator.post(to(one, send(1, 3000)));
    settle();
    one.process.destroy(*one.srq);
    held_back = false;
    EXPECT_EQ(initiator.send_cq().wait().status, Status::remote_invalid_request);
    expect_completions(one.cq, {});
}

TEST_P(Xrc, AMessageCannotChangeItsSrq) {
    one.srq->post(7, {one.memory.sge()});
    intercept([&](Burst& packet) {
        if (!packet.first())
            packet.srq = hw::SrqNum{other.srq->number()};
        return true;
    });
    EXPECT_EQ(initiator.run(to(one, send(1, 3000))).status, Status::remote_invalid_request);
    expect_one(one.cq, {7, Status::remote_invalid_request, Cause::wrong_srq});
    expect_completions(other.cq, {});
}

TEST_P(Xrc, AReceiveComesBackWhenItsQpGoes) {
    one.srq->post(7, {one.memory.sge()});
    intercept([&](Burst& packet) { return packet.first(); });
    initiator.post(to(one, send(1, 3000)));
    settle();
    domain.destroy(target);
    expect_one(one.cq, {7, Status::flushed});
}

TEST_P(Xrc, RequestsCarryAnXrcHeaderAndAnswersDoNot) {
    constexpr size_t bth = 14 + 20 + 8;
    std::vector<Frame> frames;
    world.network().path = Path::wire;
    world.network().filter = [&](Frame& frame) { return frames.push_back(frame), true; };
    EXPECT_TRUE(initiator.run(to(one, write(1))).ok());
    ASSERT_EQ(frames.size(), 2);
    EXPECT_EQ(frames[0][bth], std::byte{0xaa}); // XRC RDMA WRITE Only
    EXPECT_EQ(load_from<be32>(&frames[0][bth + 12]), one.srq->number());
    EXPECT_EQ(load_from<be64>(&frames[0][bth + 16]), one.memory.iova());
    EXPECT_EQ(frames[1][bth], std::byte{0xb1}); // XRC Acknowledge
    EXPECT_EQ(frames[1].size(), bth + 12 + 4 + 4);
}

TEST_P(Xrc, EverythingArrivesOnceAndInOrderOnABadWire) {
    constexpr u32 count = 60;
    world.network().path = Path::wire;
    world.network().faults = {.loss = 0.05, .duplication = 0.05, .reordering = 0.05};
    for (u32 id = 0; id < count; ++id) {
        Member& member = id % 2 == 0 ? one : other;
        member.srq->post(id, {member.memory.sge()});
        initiator.post(to(member, send(id, 3000)));
        initiator.post(to(member, read(id, 3000)));
    }
    for (u32 done = 0; done < 2 * count; ++done)
        ASSERT_TRUE(initiator.send_cq().wait().ok());
    for (u32 id = 0; id < count; ++id)
        EXPECT_EQ((id % 2 == 0 ? one : other).cq.wait().id, id);
    EXPECT_TRUE(reached(one, 3000) && reached(other, 3000));
    expect_completions(one.cq, {});
}

TEST_P(Xrc, OnlyTheRightKindsOfQueueCanBeMade) {
    EXPECT_REFUSED(EOPNOTSUPP, b.create_qp({.type = QpType::xrc_receive, .receive = {}}));
    EXPECT_REFUSED(EINVAL, a.create_qp({.type = QpType::xrc_send}));
    EXPECT_REFUSED(EPERM, b.create_srq(4, 1, {one.process.pd(), &b.create_cq()}));
}

} // namespace
} // namespace nohca::sim
