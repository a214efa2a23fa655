// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Polling, both ways: ibv_poll_cq and the lazy start/next/end. They share each field's decoder.
#include <ctime>

#include "cq.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

constexpr auto wc_opcodes = [] {
    using enum hw::SendOpcode;
    std::array<u8, 256> table{};
    table[raw(write)] = table[raw(write_immediate)] = IBV_WC_RDMA_WRITE;
    table[raw(send)] = table[raw(send_immediate)] = table[raw(send_invalidate)] = IBV_WC_SEND;
    table[raw(read)] = IBV_WC_RDMA_READ;
    table[raw(compare_swap)] = IBV_WC_COMP_SWAP;
    table[raw(fetch_add)] = IBV_WC_FETCH_ADD;
#ifdef HAVE_FLUSH
    table[raw(flush)] = IBV_WC_FLUSH;
#endif
    table[raw(atomic_write)] = IBV_WC_ATOMIC_WRITE;
    table[raw(local_invalidate)] = IBV_WC_LOCAL_INV;
    table[raw(bind_window)] = IBV_WC_BIND_MW;
    table[raw(make_key)] = NOHCADV_WC_MAKE_KEY;
    table[raw(segment)] = IBV_WC_TSO;
    table[raw(hw::CompletionOpcode::receive)] = IBV_WC_RECV;
    table[raw(hw::CompletionOpcode::receive_write_immediate)] = IBV_WC_RECV_RDMA_WITH_IMM;
    table[raw(tag_add)] = IBV_WC_TM_ADD;
    table[raw(tag_delete)] = IBV_WC_TM_DEL;
    table[raw(tag_sync)] = IBV_WC_TM_SYNC;
    table[raw(hw::CompletionOpcode::no_tag)] = IBV_WC_TM_NO_TAG;
    for (u8 opcode = raw(hw::CompletionOpcode::unexpected_tag);
         opcode <= raw(hw::CompletionOpcode::tag_data); ++opcode)
        table[opcode] = IBV_WC_TM_RECV;
    return table;
}();

constexpr auto wc_flags_of_opcodes = [] {
    using enum hw::CompletionOpcode;
    std::array<u8, 256> table{};
    table[raw(tag_matched_with_data)] = IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID;
    table[raw(tag_matched)] = IBV_WC_TM_MATCH;
    table[raw(tag_data)] = IBV_WC_TM_DATA_VALID;
    return table;
}();

constexpr auto wc_flags = [] {
    std::array<u8, 256> table{};
    for (size_t bits = 0; bits < table.size(); ++bits) {
        const auto flags = Flags<hw::CompletionFlag>::from_bits(static_cast<u8>(bits));
        table[bits] = (flags.has(hw::CompletionFlag::datagram) ? IBV_WC_GRH : 0) |
                      (flags.has(hw::CompletionFlag::immediate) ? IBV_WC_WITH_IMM : 0) |
                      (flags.has(hw::CompletionFlag::checksum_ok) ? IBV_WC_IP_CSUM_OK : 0) |
                      (flags.has(hw::CompletionFlag::sync_wanted) ? IBV_WC_TM_SYNC_REQ : 0) |
                      (flags.has(hw::CompletionFlag::invalidated) ? IBV_WC_WITH_INV : 0);
    }
    return table;
}();

ibv_wc_status status_of(const Polled& polled) {
    return static_cast<ibv_wc_status>(polled.entry->status);
}

ibv_wc_opcode opcode_of(const Polled& polled) {
    return static_cast<ibv_wc_opcode>(wc_opcodes[raw(polled.entry->opcode)]);
}

u32 vendor_err_of(const Polled& polled) {
    return raw(polled.entry->cause);
}

u32 byte_len_of(const Polled& polled) {
    return polled.entry->byte_count;
}

/// Immediate data stays in network order; an invalidated key is in the CPU's.
u32 immediate_of(const Polled& polled) {
    const hw::Completion& entry = *polled.entry;
    return entry.flags.has(hw::CompletionFlag::invalidated)
               ? std::bit_cast<le32>(entry.immediate).get()
               : std::bit_cast<u32>(entry.immediate);
}

u32 qp_num_of(const Polled& polled) {
    const hw::Completion& entry = *polled.entry;
    return raw(entry.flags.has(hw::CompletionFlag::of_srq) ? entry.source_qp.get()
                                                           : polled.queue->qp());
}

u32 src_qp_of(const Polled& polled) {
    return raw(polled.entry->source_qp.get());
}

unsigned wc_flags_of(const Polled& polled) {
    return wc_flags[polled.entry->flags.bits()] | wc_flags_of_opcodes[raw(polled.entry->opcode)];
}

/// For a datagram, mlx5 gives its IP version here instead of a service level. UCX finds the
/// destination address in the GRH by that, and drops the datagram otherwise.
u8 sl_of(const Cq& cq, const Polled& polled) {
    constexpr u8 ipv6_packet = 1;
    constexpr u8 ipv4_packet = 2;
    if (polled.entry->flags.has(hw::CompletionFlag::datagram)) [[unlikely]]
        return cq.queue.source_of(*polled.entry).ip_version == 4 ? ipv4_packet : ipv6_packet;
    return polled.entry->service_level;
}

u64 timestamp_of(const Polled& polled) {
    return polled.entry->timestamp;
}

template <auto field>
auto read_field(ibv_cq_ex* cq) {
    return field(Cq::from(cq).current);
}

hw::FrameInfo read_frame(ibv_cq_ex* cq) {
    return Cq::from(cq).queue.frame_of(*Cq::from(cq).current.entry);
}

u64 read_wall_clock(ibv_cq_ex* cq) {
    const Cq& self = Cq::from(cq);
    return timestamp_of(self.current) +
           __atomic_load_n(&self.device.status().wall_clock_offset, __ATOMIC_RELAXED);
}

[[gnu::always_inline]] inline void decode(const Cq& cq, const Polled& polled, ibv_wc& wc) {
    wc.wr_id = polled.id;
    wc.status = status_of(polled);
    wc.opcode = opcode_of(polled);
    wc.vendor_err = vendor_err_of(polled);
    wc.byte_len = byte_len_of(polled);
    wc.imm_data = immediate_of(polled);
    wc.qp_num = qp_num_of(polled);
    wc.src_qp = src_qp_of(polled);
    wc.wc_flags = wc_flags_of(polled);
    wc.pkey_index = 0;
    wc.slid = 0;
    wc.sl = sl_of(cq, polled);
    wc.dlid_path_bits = 0;
}

template <PollVariant variant>
[[gnu::always_inline]] inline bool take(Cq& cq, Polled& polled) {
    if (!cq.queue.next<variant.entry_size>(polled))
        return false;
    if constexpr (variant.checked)
        check::polled(polled);
    if (polled.entry->status != hw::CompletionStatus::success) [[unlikely]]
        cq.device.diagnostics.notice_error(Polled(polled));
    return true;
}

[[gnu::always_inline]] inline void sleep_for(u32 nanoseconds) {
    if (nanoseconds == 0)
        return;
    const timespec time{0, static_cast<long>(nanoseconds)};
    nanosleep(&time, nullptr);
}

[[gnu::tls_model("initial-exec")]] constinit thread_local Courtesy courtesy;

u64 read_clock() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * u64{1'000'000'000} + time.tv_nsec;
}

[[gnu::noinline]] void be_courteous(const Context& device, hw::Crowding crowding) {
    // A dead adapter's last advice stands for ever.
    if (device.shared.alive().load() == 0)
        crowding = hw::Crowding::none;
    const Courtesy::Step step = courtesy.look(read_clock(), device.pace, crowding);
    switch (step.way) {
    case Courtesy::Way::none:
        return;
    case Courtesy::Way::yield:
        sched_yield();
        break;
    case Courtesy::Way::defer:
        if (const auto* page = static_cast<const volatile u32*>(device.doorbell_page.data()))
            [[maybe_unused]]
            const u32 nothing = *page;
        break;
    case Courtesy::Way::nap:
        sleep_for(step.nap_ns);
    }
    courtesy.note_return(read_clock());
}

template <PollVariant variant>
struct Poller {
    [[gnu::always_inline]] static void lock(Cq& cq) {
        if constexpr (variant.locked)
            cq.queue.lock();
    }

    [[gnu::always_inline]] static void unlock(Cq& cq) {
        if constexpr (variant.locked)
            cq.queue.unlock();
    }

    /// For a poll that found nothing. It sleeps without the lock. True if it may have run the
    /// adapter or left the CPU: the poll then looks once more, so that "empty" is never old news.
    /// libfabric, for one, next reads rdma_cm's events, and drops a disconnected QP with its CQEs.
    [[gnu::always_inline]] static bool pause(Cq& cq) {
        const u32 sleep_ns = cq.backoff.after_poll<variant.backoff>(false);
        const hw::Crowding crowding = cq.queue.crowding();
        unlock(cq);
        if (cq.device.shared.catch_up())
            return true;
        sleep_for(sleep_ns);
        if constexpr (variant.backoff == BackoffKind::courteous) {
            if (courtesy.note_empty_poll(cq.device.pace)) [[unlikely]] {
                be_courteous(cq.device, crowding);
                return true;
            }
        }
        return sleep_ns != 0 || cq.device.shared.reports_empty_polls();
    }

    [[gnu::always_inline]] static void end(ibv_cq_ex* ibv) {
        Cq& cq = Cq::from(ibv);
        cq.backoff.after_poll<variant.backoff>(true);
        courtesy.note_completion();
        cq.queue.release();
        unlock(cq);
    }

    /// Calls `look` with the lock held, and again after a pause. A look that finds something gives
    /// its count, and the lock is then its own to release.
    [[gnu::always_inline]] static int find(Cq& cq, auto look) {
        lock(cq);
        if (const int count = look())
            return count;
        if (!pause(cq))
            return 0;
        lock(cq);
        const int count = look();
        if (count == 0)
            unlock(cq);
        return count;
    }

    /// Most polls find nothing, and are spared the call to `drain`.
    [[gnu::always_inline]] static int poll(Cq& cq, int most, ibv_wc* wc) {
        return find(cq,
                    [&] { return cq.queue.idle<variant.entry_size>() ? 0 : drain(cq, most, wc); });
    }

    [[gnu::noinline]] static int drain(Cq& cq, int most, ibv_wc* wc) {
        int count = 0;
        for (Polled polled; count < most && take<variant>(cq, polled); ++count)
            decode(cq, polled, wc[count]);
        if (count != 0) [[likely]]
            end(&cq);
        return count;
    }

    [[gnu::always_inline]] static bool advance(Cq& cq) {
        if (!take<variant>(cq, cq.current))
            return false;
        cq.wr_id = cq.current.id;
        cq.status = status_of(cq.current);
        return true;
    }

    static int start(ibv_cq_ex* ibv, ibv_poll_cq_attr* attr) {
        if (attr && attr->comp_mask != 0) [[unlikely]]
            return EINVAL;
        Cq& cq = Cq::from(ibv);
        if (variant.checked && !check::may_poll(cq))
            return EINVAL;
        const auto look = [&] [[gnu::always_inline]] { return advance(cq); };
        return find(cq, look) ? 0 : ENOENT;
    }

    /// Entries go back one by one, since a program may post more for each, and never end its poll.
    static int next(ibv_cq_ex* ibv) {
        Cq& cq = Cq::from(ibv);
        cq.queue.release();
        return advance(cq) ? 0 : ENOENT;
    }

    static void install_if(PollVariant wanted, Cq& cq) {
        if (wanted != variant)
            return;
        cq.poll = variant == PollVariant{} ? nullptr : poll;
        cq.start_poll = start;
        cq.next_poll = next;
        cq.end_poll = end;
    }
};

template <bool locked, u32 entry_size, bool checked = false>
void install(PollVariant wanted, Cq& cq) {
    Poller<PollVariant{locked, entry_size, BackoffKind::courteous, checked}>::install_if(wanted,
                                                                                         cq);
    Poller<PollVariant{locked, entry_size, BackoffKind::off, checked}>::install_if(wanted, cq);
    Poller<PollVariant{locked, entry_size, BackoffKind::fixed, checked}>::install_if(wanted, cq);
    Poller<PollVariant{locked, entry_size, BackoffKind::adaptive, checked}>::install_if(wanted, cq);
}

} // namespace

void Cq::poll_as(PollVariant variant) {
    // Beside the checker's work, it costs nothing to look the size up.
    constexpr u32 any_size = 0;
    if (variant.checked)
        variant.entry_size = any_size;
    install<true, any_size, true>(variant, *this);
    install<false, any_size, true>(variant, *this);
    install<true, hw::small_entry>(variant, *this);
    install<true, hw::large_entry>(variant, *this);
    install<false, hw::small_entry>(variant, *this);
    install<false, hw::large_entry>(variant, *this);

    read_opcode = read_field<opcode_of>;
    read_vendor_err = read_field<vendor_err_of>;
    read_byte_len = read_field<byte_len_of>;
    read_imm_data = read_field<immediate_of>;
    read_qp_num = read_field<qp_num_of>;
    read_src_qp = read_field<src_qp_of>;
    read_wc_flags = read_field<wc_flags_of>;
    read_sl = [](ibv_cq_ex* cq) { return sl_of(Cq::from(cq), Cq::from(cq).current); };
    read_completion_ts = read_field<timestamp_of>;
    read_completion_wallclock_ns = read_wall_clock;
    read_cvlan = [](ibv_cq_ex* cq) { return read_frame(cq).vlan.get(); };
    read_flow_tag = [](ibv_cq_ex* cq) { return read_frame(cq).tag.get(); };
    read_tm_info = [](ibv_cq_ex* cq, ibv_wc_tm_info* info) {
        const hw::TagInfo found = Cq::from(cq).queue.tag_of(*Cq::from(cq).current.entry);
        *info = {found.tag, found.user_data};
    };
    // RoCE has no LIDs.
    read_slid = [](ibv_cq_ex*) { return u32{0}; };
    read_dlid_path_bits = [](ibv_cq_ex*) { return u8{0}; };
}

void Cq::refuse_polls() {
    poll = [](Cq&, int, ibv_wc*) { return -EBUSY; };
    start_poll = [](ibv_cq_ex*, ibv_poll_cq_attr*) { return EBUSY; };
}

/// libibverbs has one entry for all CQs. The default variant is spared a second indirect jump.
int nohca_poll_cq(ibv_cq* cq, int most, ibv_wc* wc) {
    Cq& self = Cq::from(cq);
    if (self.poll)
        return self.poll(self, most, wc);
    return Poller<PollVariant{}>::poll(self, most, wc);
}

int nohca_checked_poll_cq(ibv_cq* cq, int most, ibv_wc* wc) {
    return check::may_poll(Cq::from(cq)) ? nohca_poll_cq(cq, most, wc) : -EINVAL;
}
