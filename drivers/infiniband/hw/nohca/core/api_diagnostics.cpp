// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: which diagnostic commands a process may send, and in whose name.
#include <nohca/hw/diagnostics.hpp>

#include "api.hpp"

using namespace nohca;
using namespace nohca::driver;

static_assert(NOHCA_DIAGNOSE_BYTES == hw::mailbox_payload);

namespace {

/// Runs the command in `payload` once `amend` has seen it, and leaves the reply there.
template <hw::Command Command, class Amend>
Result<> relay(Device& device, Bytes payload, Amend amend) {
    const size_t known = std::is_empty_v<Command> ? 0 : sizeof(Command);
    if (!is_zero(payload.subspan(known)))
        return fail(Errno::unsupported);
    auto command = load_from<Command>(payload.data());
    amend(command);
    const auto reply = NOHCA_TRY(device.run(command));
    std::ranges::fill(payload, std::byte{});
    if constexpr (!std::is_empty_v<hw::ReplyTo<Command>>)
        store_to(payload.data(), reply);
    return {};
}

template <hw::Command Command>
Result<> relay(Device& device, Bytes payload) {
    return relay<Command>(device, payload, [](Command&) {});
}

Result<> diagnose(Device& device, const nohca_caller& caller, u32 opcode, Bytes payload) {
    if (opcode > 0xffff)
        return fail(Errno::unsupported);
    const hw::Viewer viewer{.user = caller.user, .privileged = caller.privileged ? 1U : 0U};
    const hw::ContextNum context{caller.context};
    switch (static_cast<hw::Opcode>(opcode)) {
    case hw::Opcode::query_counters:
        return relay<hw::QueryCounters>(device, payload);
    case hw::Opcode::query_port:
        return relay<hw::QueryPort>(device, payload);
    case hw::Opcode::query_fault:
        return relay<hw::QueryFault>(device, payload);
    case hw::Opcode::list_qp:
        return relay<hw::ListQp>(device, payload, [&](auto& list) { list.viewer = viewer; });
    case hw::Opcode::query_incident:
        return relay<hw::QueryIncident>(device, payload, [&](auto& query) {
            query.viewer = viewer;
            if (query.context != hw::ContextNum::kernel)
                query.context = context;
        });
    case hw::Opcode::report_incident:
        return relay<hw::ReportIncident>(
            device, payload, [&](auto& report) { report.incident.creator.context = context; });
    case hw::Opcode::set_fault:
        return caller.privileged ? relay<hw::SetFault>(device, payload)
                                 : fail(Errno::not_permitted);
    case hw::Opcode::clear_fault:
        return caller.privileged ? relay<hw::ClearFault>(device, payload)
                                 : fail(Errno::not_permitted);
    case hw::Opcode::set_link_rate:
        return caller.privileged ? relay<hw::SetLinkRate>(device, payload)
                                 : fail(Errno::not_permitted);
    default:
        return fail(Errno::unsupported);
    }
}

} // namespace

int nohca_core_diagnose(nohca_core* core, const nohca_caller* caller, u32 opcode, void* payload) {
    return to_c(
        diagnose(*core, *caller, opcode, {static_cast<std::byte*>(payload), hw::mailbox_payload}));
}
