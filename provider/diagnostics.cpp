// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reports refused verbs, and prints explanations where the environment asks for them.
#include "diagnostics.hpp"

#include <csignal>
#include <cstdlib>
#include <sys/resource.h>

#include <nohca/words/incident.hpp>

#include "environment.hpp"
#include "valgrind.hpp"

using namespace nohca;
using namespace nohca::provider;
using hw::Cause;

namespace {

template <hw::Command Command>
Result<hw::ReplyTo<Command>> ask(ibv_context* context, const Command& command) {
    const int saved = errno;
    hw::ReplyTo<Command> reply{};
    const int error = nohca_cmd_diagnose(context, raw(hw::opcode_of<Command>), &command,
                                         sizeof(command), &reply, sizeof(reply));
    errno = saved;
    NOHCA_TRY(checked(error));
    return reply;
}

void dump(const Polled& polled) {
    const hw::Completion& entry = *polled.entry;
    words::Text bytes;
    for (const std::byte byte : bytes_of(entry))
        bytes.add(" %02x", raw(byte));
    std::fprintf(stderr,
                 "nohca: stopping at the first error completion: %s, index %u, opcode %#x, "
                 "byte_len %u, flags %#x\nnohca: its entry:%s\n",
                 hw::is_receive(entry.opcode) ? "a receive" : "a send", entry.index.get(),
                 raw(entry.opcode), entry.byte_count.get(), entry.flags.bits(), bytes.c_str());
}

} // namespace

Result<> Diagnostics::read_environment() {
    stops_ = NOHCA_TRY(is_switched_on("NOHCA_STOP"));
    explains_ = NOHCA_TRY(is_switched_on("NOHCA_EXPLAIN")) || stops_;
    return {};
}

std::optional<hw::Fault> Diagnostics::find_shuffle() const {
    for (u32 after = 0;;) {
        const auto fault = ask(context_, hw::QueryFault{.after = after});
        if (!fault || fault->id <= after)
            return std::nullopt;
        if (fault->kind == hw::FaultKind::shuffle && fault->qp == hw::QpNum::none &&
            fault->amount != 0)
            return *fault;
        after = fault->id;
    }
}

/// Drops are left to `nohca why`: on a lossy wire they are expected.
void Diagnostics::print_new_incidents() {
    for (;;) {
        const auto incident =
            ask(context_, hw::QueryIncident{.after = printed_, .context = hw::ContextNum{1}});
        if (!incident || incident->kind == hw::IncidentKind::none)
            return;
        printed_ = incident->sequence;
        if (incident->kind != hw::IncidentKind::dropped)
            std::fprintf(stderr, "nohca: %s\n", words::Explanation(*incident).c_str());
    }
}

void Diagnostics::notice_error(const Polled& polled) {
    const hw::Completion& entry = *polled.entry;
    // Tag matching's two are part of its protocol.
    if (!explains_ || entry.status >= hw::CompletionStatus::tag_error)
        return;
    bool stops = false;
    {
        const Guard guard(lock_);
        stops = std::exchange(stops_, false);
        if (entry.status != hw::CompletionStatus::flushed || stops)
            std::fprintf(stderr, "nohca: wr_id %llu of QP %u: status %s, vendor_err %#x\n",
                         static_cast<unsigned long long>(polled.id), raw(polled.queue->qp()),
                         words::name_of(entry.status), raw(entry.cause));
        if (entry.cause != Cause::device_dead)
            print_new_incidents();
        else if (!std::exchange(told_of_death_, true))
            std::fputs("nohca: the adapter is dead, so all work is flushed; see dmesg\n", stderr);
    }
    if (stops) {
        dump(polled);
        std::raise(SIGTRAP);
    }
}

void Diagnostics::report(hw::Incident refusal, int error) {
    refusal.error = static_cast<u8>(error);
    if (refusal.finding.cause == Cause::none)
        refusal.finding.cause = Cause::verb;
    if (ask(context_, hw::ReportIncident{.incident = refusal}) && explains_) {
        const Guard guard(lock_);
        print_new_incidents();
    }
}

void Diagnostics::report(hw::Incident refusal, int error, const ibv_ah_attr& path) {
    const int saved = errno;
    ibv_gid_entry source{};
    ibv_query_gid_ex(context_, 1, path.grh.sgid_index, &source, 0);
    errno = saved;
    refusal.own_gid = std::to_array(source.gid.raw);
    refusal.peer_gid = std::to_array(path.grh.dgid.raw);
    if (!path.is_global)
        refusal.finding = {Cause::no_grh};
    else if (refusal.own_gid == hw::Gid{})
        refusal.finding = {.cause = Cause::no_source_gid, .seen = path.grh.sgid_index};
    else if (error == ENETUNREACH || error == EHOSTUNREACH || error == ETIMEDOUT ||
             error == EADDRNOTAVAIL || error == ENODATA ||
             hw::is_ipv4(refusal.own_gid) != hw::is_ipv4(refusal.peer_gid))
        refusal.finding = {Cause::no_route};
    report(refusal, error);
}

Result<> Diagnostics::checked_pin(hw::Action verb, u64 bytes, int error) {
    if (error == NOHCA_MEMLOCK_ERRNO) {
        rlimit memlock{};
        getrlimit(RLIMIT_MEMLOCK, &memlock);
        error = memlock.rlim_cur == 0 ? EPERM : ENOMEM; // as from ib_core
        report(
            {.action = verb,
             .finding = {.cause = Cause::memlock_limit, .length = bytes, .size = memlock.rlim_cur}},
            error);
    } else if (error != 0 && explains_) {
        // The adapter may have refused it.
        const Guard guard(lock_);
        print_new_incidents();
    }
    return checked(error);
}

int Diagnostics::note_region(void* address, size_t length, int access, int error) {
    const auto rights = Flags<hw::Access>::from_bits(static_cast<u16>(access));
    if (error == 0) {
        // Valgrind cannot see the adapter's stores. An implicit MR would blind it altogether.
        if (rights.has(hw::Access::local_write) && length != SIZE_MAX) {
            VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(address, length);
        }
        return 0;
    }
    if (error == NOHCA_MEMLOCK_ERRNO || error == ENOMEM)
        return errno_of(checked_pin(hw::Action::register_region, length, error));
    hw::Finding finding{.address = reinterpret_cast<uintptr_t>(address), .length = length};
    if (hw::needs_local_write(rights) && !rights.has(hw::Access::local_write))
        finding.cause = Cause::needs_local_write;
    else if (error == EFAULT)
        finding.cause = Cause::cannot_pin;
    report({.action = hw::Action::register_region, .finding = finding}, error);
    return error;
}

int nohcadv_diagnose(ibv_context* context, uint16_t opcode, const void* command, size_t length,
                     void* reply, size_t reply_length) {
    if (!nohcadv_is_supported(context->device))
        return EOPNOTSUPP;
    if (length > hw::mailbox_payload || reply_length > hw::mailbox_payload)
        return EINVAL;
    return nohca_cmd_diagnose(context, opcode, command, length, reply, reply_length);
}
