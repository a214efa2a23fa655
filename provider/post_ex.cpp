// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// ibv_wr_*: requests are written straight into the ring, and the batch posts whole or not at all.
#include "qp.hpp"

using namespace nohca;
using namespace nohca::provider;
using Op = hw::SendOpcode;

namespace {

void spoil(Batch& batch, int error) {
    if (batch.error == 0)
        batch.error = error;
    batch.drafting = false;
}

/// Starts a request, and lets `fill` set what its opcode needs.
template <Op opcode, class Fill>
[[gnu::always_inline]] inline void build(ibv_qp_ex* ibv, Fill fill) {
    Qp& qp = Qp::from(ibv);
    auto& queue = qp.pair.send();
    if (const int error = errno_of(queue.admits(opcode)); error != 0) [[unlikely]]
        return spoil(qp.batch, error);
    if constexpr (hw::allowed_on(hw::QpType::ud, opcode)) {
        if (std::exchange(qp.batch.lacks_address, queue.sends_datagrams())) [[unlikely]]
            return spoil(qp.batch, EINVAL);
    }

    queues::Draft draft = queue.draft_admitted(ibv->wr_id, opcode, send_flags(ibv->wr_flags));
    queue.stage();
    qp.batch.drafting = true;
    fill(draft);
    qp.batch.draft = draft;
}

/// Adds to the latest request. `change` says whether its arguments were good.
template <class Change>
[[gnu::always_inline]] inline void amend(ibv_qp_ex* ibv, Change change) {
    Batch& batch = Qp::from(ibv).batch;
    if (!batch.drafting || !change(batch.draft)) [[unlikely]]
        spoil(batch, EINVAL);
}

template <bool checked>
void wr_start(ibv_qp_ex* ibv) {
    if (checked && !check::may_post(ibv))
        check::end_program();
    Qp& qp = Qp::from(ibv);
    qp.begin_post(qp.pair.send());
    qp.batch.error = 0;
    qp.batch.drafting = qp.batch.lacks_address = false;
}

void wr_abort(ibv_qp_ex* ibv) {
    auto& queue = Qp::from(ibv).pair.send();
    queue.abort();
    queue.unlock();
}

template <bool checked>
int wr_complete(ibv_qp_ex* ibv) {
    Qp& qp = Qp::from(ibv);
    if (qp.batch.error != 0 || qp.batch.lacks_address) [[unlikely]] {
        const int error = qp.batch.error != 0 ? qp.batch.error : EINVAL;
        qp.pair.send().abort();
        if constexpr (checked)
            check::posting(qp.pair.send(), error);
        qp.pair.send().unlock();
        return qp.refuse_post(hw::Action::post_send, error);
    }
    if constexpr (checked)
        check::posting(qp.pair.send(), 0);
    qp.end_post(qp.pair.send(), ibv->qp_base.send_cq);
    return 0;
}

template <Op opcode>
void wr_rdma(ibv_qp_ex* qp, u32 rkey, u64 address) {
    build<opcode>(qp, [&](auto& draft) { draft.set_remote(address, hw::Key{rkey}); });
}

void wr_rdma_write_imm(ibv_qp_ex* qp, u32 rkey, u64 address, __be32 immediate) {
    build<Op::write_immediate>(qp, [&](auto& draft) {
        draft.set_remote(address, hw::Key{rkey});
        draft.set_immediate(std::bit_cast<hw::Immediate>(immediate));
    });
}

void wr_send(ibv_qp_ex* qp) {
    build<Op::send>(qp, [](auto&) {});
}

void wr_send_imm(ibv_qp_ex* qp, __be32 immediate) {
    build<Op::send_immediate>(
        qp, [&](auto& draft) { draft.set_immediate(std::bit_cast<hw::Immediate>(immediate)); });
}

template <Op opcode>
void wr_invalidate(ibv_qp_ex* qp, u32 rkey) {
    build<opcode>(qp, [&](auto& draft) { draft.set_invalidated(hw::Key{rkey}); });
}

void wr_atomic_cmp_swp(ibv_qp_ex* qp, u32 rkey, u64 address, u64 compare, u64 swap) {
    build<Op::compare_swap>(qp, [&](auto& draft) {
        draft.set_remote(address, hw::Key{rkey});
        draft.set_compare_swap(compare, swap);
    });
}

void wr_atomic_fetch_add(ibv_qp_ex* qp, u32 rkey, u64 address, u64 add) {
    build<Op::fetch_add>(qp, [&](auto& draft) {
        draft.set_remote(address, hw::Key{rkey});
        draft.set_fetch_add(add);
    });
}

void wr_atomic_write(ibv_qp_ex* qp, u32 rkey, u64 address, const void* value) {
    build<Op::atomic_write>(qp, [&](auto& draft) {
        draft.set_remote(address, hw::Key{rkey});
        draft.set_atomic_write(value);
    });
}

#ifdef HAVE_FLUSH
void wr_flush(ibv_qp_ex* qp, u32 rkey, u64 address, size_t length, u8 placement, u8 level) {
    if (level > IBV_FLUSH_MR || (level == IBV_FLUSH_RANGE && length > hw::max_message))
        return spoil(Qp::from(qp).batch, EINVAL);
    build<Op::flush>(qp, [&](auto& draft) {
        draft.set_remote(address, hw::Key{rkey});
        draft.set_flush(
            {.length = static_cast<u32>(length), .placement = placement, .whole_region = level});
    });
}
#endif

void wr_bind_mw(ibv_qp_ex* qp, ibv_mw* window, u32 rkey, const ibv_mw_bind_info* info) {
    build<Op::bind_window>(qp, [](auto&) {});
    amend(qp, [&](auto& draft) { return draft_bind(draft, window, IBV_MW_TYPE_2, rkey, *info); });
}

void wr_send_tso(ibv_qp_ex* qp, void* headers, u16 length, u16 mss) {
    build<Op::segment>(qp, [](auto&) {});
    amend(qp,
          [&](auto& draft) { return draft.set_segmentation(mss, headers_at(headers, length)); });
}

void wr_make_key(ibv_qp_ex* qp, const ibv_mw* key, unsigned access, u32 repeats,
                 queues::Sges ranges, const u32* skips) {
    constexpr Flags<hw::Access> rights = hw::remote_access | hw::Access::local_write;
    const auto asked = Flags<hw::Access>::from_bits(static_cast<u16>(access));
    build<Op::make_key>(qp, [](auto&) {});
    amend(qp, [&](auto& draft) {
        return key && (access & ~(rights.bits() | IBV_ACCESS_OPTIONAL_RANGE)) == 0 &&
               draft.set_ranges(hw::Key{key->rkey}, {repeats, asked & rights}, ranges, skips);
    });
}

void wr_set_xrc_srqn(ibv_qp_ex* qp, u32 number) {
    amend(qp, [&](auto& draft) {
        draft.set_remote_srq(number);
        return Qp::from(qp).pair.send().type() == hw::QpType::xrc_send;
    });
}

template <bool checked>
void wr_set_ud_addr(ibv_qp_ex* ibv, ibv_ah* ah, u32 remote_qp, u32 qkey) {
    amend(ibv, [&](auto& draft) {
        Qp& qp = Qp::from(ibv);
        if (!ah || !qp.pair.send().sends_datagrams())
            return false;
        draft.set_destination(path_of(ah), hw::QpNum{remote_qp}, qkey);
        if constexpr (checked)
            check::note_ah(qp.pair.send(), ah);
        qp.batch.lacks_address = false;
        return true;
    });
}

void wr_set_sge(ibv_qp_ex* qp, u32 lkey, u64 address, u32 length) {
    const queues::Sge sge{address, length, lkey};
    amend(qp, [&](auto& draft) { return draft.set_sges({&sge, 1}); });
}

void wr_set_sge_list(ibv_qp_ex* qp, size_t count, const ibv_sge* list) {
    amend(qp, [&](auto& draft) { return draft.set_sges(sges_of(list, count)); });
}

void wr_set_inline_data(ibv_qp_ex* qp, void* bytes, size_t length) {
    amend(qp, [&](auto& draft) { return draft.append_inline(bytes, length); });
}

void wr_set_inline_data_list(ibv_qp_ex* qp, size_t count, const ibv_data_buf* list) {
    for (const ibv_data_buf& buffer : std::span(list, count))
        wr_set_inline_data(qp, buffer.addr, buffer.length);
}

} // namespace

void nohcadv_wr_key_list(ibv_qp_ex* qp, const ibv_mw* key, unsigned access, size_t count,
                         const ibv_sge* ranges) {
    wr_make_key(qp, key, access, 1, sges_of(ranges, count), nullptr);
}

void nohcadv_wr_key_pattern(ibv_qp_ex* qp, const ibv_mw* key, unsigned access, uint32_t repeats,
                            size_t count, const nohcadv_stripe* stripes) {
    if (count > hw::max_sges)
        return spoil(Qp::from(qp).batch, EINVAL);
    std::array<ibv_sge, hw::max_sges> ranges{};
    std::array<u32, hw::max_sges> skips{};
    for (size_t i = 0; i < count; ++i) {
        ranges[i] = stripes[i].first;
        skips[i] = stripes[i].skip;
    }
    wr_make_key(qp, key, access, repeats, sges_of(ranges.data(), count), skips.data());
}

void Qp::enable_batches(bool checked) {
    ex.wr_start = checked ? wr_start<true> : wr_start<false>;
    ex.wr_complete = checked ? wr_complete<true> : wr_complete<false>;
    ex.wr_abort = wr_abort;

    ex.wr_rdma_write = wr_rdma<Op::write>;
    ex.wr_rdma_write_imm = wr_rdma_write_imm;
    ex.wr_rdma_read = wr_rdma<Op::read>;
    ex.wr_send = wr_send;
    ex.wr_send_imm = wr_send_imm;
    ex.wr_send_inv = wr_invalidate<Op::send_invalidate>;
    ex.wr_local_inv = wr_invalidate<Op::local_invalidate>;
    ex.wr_atomic_cmp_swp = wr_atomic_cmp_swp;
    ex.wr_atomic_fetch_add = wr_atomic_fetch_add;
    if (nohca_qp_ex_size() > offsetof(ibv_qp_ex, wr_atomic_write))
        ex.wr_atomic_write = wr_atomic_write;
#ifdef HAVE_FLUSH
    if (nohca_qp_ex_size() > offsetof(ibv_qp_ex, wr_flush))
        ex.wr_flush = wr_flush;
#endif
    ex.wr_bind_mw = wr_bind_mw;
    ex.wr_send_tso = wr_send_tso;

    ex.wr_set_xrc_srqn = wr_set_xrc_srqn;
    ex.wr_set_ud_addr = checked ? wr_set_ud_addr<true> : wr_set_ud_addr<false>;
    ex.wr_set_sge = wr_set_sge;
    ex.wr_set_sge_list = wr_set_sge_list;
    ex.wr_set_inline_data = wr_set_inline_data;
    ex.wr_set_inline_data_list = wr_set_inline_data_list;
}
