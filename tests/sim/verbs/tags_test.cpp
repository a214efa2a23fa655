// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Tag matching: the list, unexpected messages, and rendezvous.
#include "diagnostics.hpp"

namespace nohca::sim {
namespace {

using hw::CompletionOpcode;
using hw::TagOpcode;

constexpr u32 header_size = sizeof(hw::TagHeader);
constexpr u32 max_tags = 8;

struct Tags : Verbs {
    Tags() { list.bring_up(); }

    struct Entry {
        u64 id;
        u64 tag;
        u32 length = region_size;
        u64 mask = ~u64{0};
        std::optional<u32> unexpected;
    };

    /// Returns its handle.
    u16 add(const Entry& entry, const Region* buffer = nullptr) {
        const u16 handle = srq.take_handle(entry.id);
        list.post({.opcode = Op::tag_add,
                   .sges = {(buffer ? *buffer : remote).sge(0, entry.length)},
                   .tag = {entry.tag, entry.mask, entry.unexpected.value_or(0), handle,
                           entry.unexpected.has_value()}});
        sync_wanted = expect_one(cq, {0}).sync_wanted;
        return handle;
    }

    Completion remove(u16 handle) {
        return list.run({.id = 99, .opcode = Op::tag_delete, .tag = {.handle = handle}});
    }

    /// The payload is the start of `local`.
    Completion send_with(TagOpcode opcode, u64 tag, u32 length) {
        const hw::RendezvousRequest request{
            {opcode, {}, 1234, tag}, local.iova(), raw(local.key()), length};
        store_to(headers.bytes().data(), request);
        if (opcode == TagOpcode::rendezvous)
            return pair.client.run({.sges = {headers.sge(0, sizeof(request))}});
        return pair.client.run({.sges = {headers.sge(0, header_size), local.sge(0, length)}});
    }

    Cq& cq = b.create_cq();
    Srq& srq = b.create_srq(4, 1, {.cq = &cq, .tags = max_tags});
    Qp& list = b.create_qp(
        {.type = QpType::tag_list, .send = {16}, .send_cq = &cq, .receive_cq = &cq, .srq = &srq});
    Pair pair = connect(a, {}, b, {.send = {}, .srq = &srq}, {.rnr_retry = 2});
    Region& headers = a.create_region(128);
    Region& bounce = b.create_region(region_size);
    bool sync_wanted = false;
};
NOHCA_VARIANTS(Tags, NOHCA_USERS);

TEST_P(Tags, AnEagerMessageGoesToItsBufferWithoutItsHeader) {
    for (const u32 length : {0U, 1U, 1024 - header_size}) {
        local.randomize();
        add({length, 7});
        ASSERT_TRUE(send_with(TagOpcode::eager, 7, length).ok());
        const Completion got = expect_one(cq, {length});
        EXPECT_EQ(got.opcode, CompletionOpcode::tag_matched_with_data);
        EXPECT_TRUE(got.length == length && got.tag.tag == 7 && got.tag.user_data == 1234);
        EXPECT_EQ(got.source_qp, pair.server.number());
        EXPECT_TRUE(arrived(length));
    }
}

TEST_P(Tags, ALongOneIsReportedWhenItMatchesAndWhenItEnds) {
    add({1, 7});
    ASSERT_TRUE(send_with(TagOpcode::eager, 7, 9000).ok());
    const auto got = expect_completions(cq, {{1}, {1}});
    EXPECT_TRUE(got[0].opcode == CompletionOpcode::tag_matched && got[0].tag.tag == 7);
    EXPECT_TRUE(got[1].opcode == CompletionOpcode::tag_data && got[1].length == 9000);
    EXPECT_TRUE(arrived(9000));
}

TEST_P(Tags, TheOldestEntryThatFitsUnderItsMaskMatches) {
    add({1, 0x200, 8, 0xf00});
    add({2, 0x100, 8, 0xf00});
    add({3, 0x123});
    for (const auto& [tag, id] : {std::pair{0x123, 2U}, {0x123, 3}, {0x2ff, 1}}) {
        ASSERT_TRUE(send_with(TagOpcode::eager, tag, 8).ok());
        EXPECT_EQ(expect_one(cq, {id}).tag.tag, tag);
    }
}

TEST_P(Tags, OtherMessagesTakeAReceiveWithTheirHeader) {
    add({1, 7});
    for (const auto& [opcode, expected] :
         {std::pair{TagOpcode::eager, CompletionOpcode::unexpected_tag},
          {TagOpcode::no_tag, CompletionOpcode::no_tag},
          {TagOpcode::finished, CompletionOpcode::no_tag}}) {
        srq.post(5, {bounce.sge()});
        ASSERT_TRUE(send_with(opcode, opcode == TagOpcode::eager ? 8 : 7, 3000).ok());
        const Completion got = expect_one(cq, {5});
        EXPECT_TRUE(got.opcode == expected && got.length == header_size + 3000);
        EXPECT_EQ(bounce.contents(0, header_size), headers.contents(0, header_size));
        EXPECT_EQ(bounce.contents(header_size, 3000), local.contents(0, 3000));
    }
    EXPECT_EQ(send_with(TagOpcode::eager, 8, 1).status, Status::rnr_retries_exceeded);
}

TEST_P(Tags, ANewTagMatchesOnlyOnceTheHostHasCountedTheUnexpected) {
    add({1, 1});
    for (const u64 id : {10, 11})
        srq.post(id, {bounce.sge()});
    send_with(TagOpcode::eager, 2, 8);
    expect_one(cq, {10});
    add({.id = 2, .tag = 2, .unexpected = 0});
    EXPECT_TRUE(sync_wanted);
    // The old tag still matches, and the new one does not.
    send_with(TagOpcode::eager, 2, 8);
    send_with(TagOpcode::eager, 1, 8);
    expect_completions(cq, {{11}, {1}});
    EXPECT_TRUE(
        list.run({.opcode = Op::tag_sync, .tag = {.unexpected = 1, .syncs = 1}}).sync_wanted);
    EXPECT_FALSE(
        list.run({.opcode = Op::tag_sync, .tag = {.unexpected = 2, .syncs = 1}}).sync_wanted);
    send_with(TagOpcode::eager, 2, 8);
    expect_one(cq, {2});
}

TEST_P(Tags, DeletionGivesTheHandleBackUnlessItHasMatched) {
    for (u32 round = 0; round < 3 * max_tags; ++round)
        EXPECT_TRUE(remove(add({1, 7})).ok());
    const u16 handle = add({2, 7});
    send_with(TagOpcode::eager, 7, 8);
    list.post({.id = 3, .opcode = Op::tag_delete, .tag = {.handle = handle}});
    expect_completions(cq, {{2}, {3, Status::tag_error, Cause::tag_gone}});
    for (u32 count = 0; count < max_tags; ++count)
        add({count, 7});
    EXPECT_REFUSED(ENOMEM, srq.take_handle(0));
    EXPECT_FALSE(has_trouble(b));
}

TEST_P(Tags, TheAdapterReadsARendezvousAndSendsItsFin) {
    Region& fins = a.create_region(64);
    for (u32 round = 0; round < hw::rendezvous_ring.depth; ++round) {
        const u32 length = round * 200;
        local.randomize();
        add({round, 7});
        pair.client.post_receive(round, {fins.sge()});
        ASSERT_TRUE(send_with(TagOpcode::rendezvous, 7, length).ok());
        const auto got = expect_completions(cq, {{round}, {round}});
        EXPECT_TRUE(got[0].opcode == CompletionOpcode::tag_matched && got[0].tag.user_data == 1234);
        EXPECT_TRUE(got[1].opcode == CompletionOpcode::tag_data && got[1].length == length);
        EXPECT_TRUE(arrived(length));
        EXPECT_EQ(expect_one(pair.client.receive_cq(), {round}).length,
                  sizeof(hw::RendezvousRequest));
        EXPECT_EQ(load_from<hw::TagHeader>(fins.bytes().data()).opcode, TagOpcode::finished);
        EXPECT_EQ(fins.contents(1, 31), headers.contents(1, 31));
    }
    expect_completions(pair.server.send_cq(), {});
}

TEST_P(Tags, ARendezvousThatDoesNotFitIsLeftToTheHost) {
    add({1, 7, 100});
    ASSERT_TRUE(send_with(TagOpcode::rendezvous, 7, 101).ok());
    expect_one(cq, {1, Status::rendezvous_incomplete});
    EXPECT_EQ(remote.contents(0, 32), headers.contents(0, 32));
    EXPECT_EQ(pair.server.state(), QpState::rts);
}

TEST_P(Tags, AFailedOrAbandonedRendezvousEndsItsEntry) {
    add({1, 7});
    local.deregister();
    send_with(TagOpcode::rendezvous, 7, 100);
    expect_completions(cq, {{1}, {1, Status::remote_access}});

    Qp& server = b.create_qp({.send = {}, .srq = &srq});
    Qp& client = a.create_qp();
    connect(client, server);
    add({2, 7});
    intercept([](Burst& packet) { return packet.operation != Operation::read_request; });
    ASSERT_TRUE(client.run({.sges = {headers.sge(0, 32)}}).ok());
    b.destroy(server);
    expect_completions(cq, {{2}, {2, Status::flushed}});
}

TEST_P(Tags, AnEagerMessageThatIsTooLongFailsItsEntry) {
    add({1, 7, 100});
    EXPECT_EQ(send_with(TagOpcode::eager, 7, 101).status, Status::remote_invalid_request);
    expect_one(cq, {1, Status::local_length, Cause::receive_too_short});
}

TEST_P(Tags, BuffersMayBePagedOnDemand) {
    const Pair patient = connect(a, {}, b, {.send = {}, .srq = &srq});
    for (const TagOpcode opcode : {TagOpcode::eager, TagOpcode::rendezvous}) {
        const Region& paged = b.create_region(region_size, {.on_demand = true});
        add({1, 7}, &paged);
        patient.client.post_receive(0, {headers.sge(64, 64)});
        store_to(headers.bytes().data(),
                 hw::RendezvousRequest{{opcode, {}, 0, 7}, local.iova(), raw(local.key()), 9000});
        ASSERT_TRUE(
            patient.client
                .run({.sges = opcode == TagOpcode::eager
                                  ? std::vector{headers.sge(0, header_size), local.sge(0, 9000)}
                                  : std::vector{headers.sge(0, 32)}})
                .ok());
        EXPECT_EQ(cq.wait().opcode, CompletionOpcode::tag_matched);
        EXPECT_TRUE(cq.wait().ok());
        EXPECT_EQ(paged.contents(0, 9000), local.contents(0, 9000));
    }
}

TEST_P(Tags, OnlyRcQpsWithoutSendsMayUseIt) {
    EXPECT_REFUSED(EINVAL, b.create_qp({.srq = &srq}));
    EXPECT_REFUSED(EINVAL, b.create_qp({.type = QpType::ud, .send = {}, .srq = &srq}));
    EXPECT_REFUSED(EOPNOTSUPP, b.create_qp({.type = QpType::tag_list}));
    EXPECT_REFUSED(EINVAL, pair.server.post({}));
    EXPECT_REFUSED(EINVAL, pair.client.post({.opcode = Op::tag_sync}));
    EXPECT_REFUSED(EINVAL, b.create_srq(4, 1, {.cq = &cq, .tags = hw::max_tags + 1}));
    EXPECT_REFUSED(EOPNOTSUPP, srq.resize(64));
}

} // namespace
} // namespace nohca::sim
