// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Opens and closes a context, and reads the adapter's clock.
#include "context.hpp"

#include <cstdio>
#include <limits>
#include <strings.h>
#include <sys/mman.h>

#include <nohca/hw/registers.hpp>

#include "valgrind.hpp"

using namespace nohca;
using namespace nohca::provider;

namespace {

/// No adapter knows this ring, so it stays all zeroes, and every context's `no_cq` can share it.
constexpr hw::RingShape empty_shape{2, hw::small_entry};
alignas(hw::record_size) constinit std::array<std::byte, empty_shape.bytes()> empty_ring{};

} // namespace

Context::Context(ibv_context* context, const nohca_ib_alloc_ucontext_resp& answer, Pages status,
                 Pages doorbell, Array<queues::Owner> owner_table)
    : status_page(std::move(status)), doorbell_page(std::move(doorbell)),
      owners(std::move(owner_table)),
      shared({context, static_cast<Shared<hw::Wake>*>(doorbell_page.data())},
             *static_cast<const Shared<u32>*>(status_page.data()), owners.items()),
      no_cq(shared, empty_ring.data(), empty_shape),
      has_ethernet(Flags<hw::Feature>::from_bits(answer.features).has(hw::Feature::ethernet)),
      limits{.max_cq_depth = answer.limits.max_cq_depth,
             .max_work_depth = answer.limits.max_work_depth,
             .max_sges = answer.limits.max_sges,
             .max_inline = answer.limits.max_inline},
      diagnostics(context) {
    static_assert(offsetof(nohca_ib_status, alive) == 0);
}

namespace {

/// Lets programs that know nothing of nohcadv.h back off too.
Result<BackoffKind> backoff_from_environment() {
    const char* value = std::getenv("NOHCA_BACKOFF");
    if (!value || *value == '\0')
        return BackoffKind::courteous;
    if (strcasecmp(value, "off") == 0)
        return BackoffKind::off;
    if (strcasecmp(value, "fixed") == 0)
        return BackoffKind::fixed;
    if (strcasecmp(value, "adaptive") == 0)
        return BackoffKind::adaptive;
    std::fprintf(stderr, "nohca: NOHCA_BACKOFF is '%s', not off, fixed or adaptive\n", value);
    return fail(Errno::invalid);
}

Result<Context*> open_context(ibv_context* ibv, const nohca_ib_alloc_ucontext_resp& answer) {
    if (answer.interface_version != hw::interface_version) {
        std::fputs("nohca: this provider and the loaded driver are of different releases; "
                   "install both from one, and reload the driver\n",
                   stderr);
        return fail(Errno::unsupported);
    }
    const BackoffKind backoff = NOHCA_TRY(backoff_from_environment());
    NOHCA_TRY(check::start());
    ibv_device_attr_ex device{};
    nohca_ib_query_device_resp unused;
    NOHCA_TRY(checked(nohca_cmd_query_device(ibv, &device, &unused)));
    auto owners = NOHCA_TRY(Array<queues::Owner>::create(
        static_cast<size_t>(device.orig_attr.max_qp) * queues::owners_per_qp));

    Pages status = NOHCA_TRY(Pages::map(*ibv, answer.status_mmap_offset, PROT_READ));
    Pages doorbell;
    if ((answer.flags & NOHCA_IB_CONTEXT_WAKE_BY_CALL) == 0)
        doorbell = NOHCA_TRY(Pages::map(*ibv, answer.doorbell_mmap_offset, PROT_READ | PROT_WRITE));

    auto context = NOHCA_TRY(
        make<Context>(ibv, answer, std::move(status), std::move(doorbell), std::move(owners)));
    context->default_backoff = backoff;
    if ((answer.flags & NOHCA_IB_CONTEXT_POLL_BY_CALL) != 0) {
        context->shared.report_empty_polls();
        context->pace = Courtesy::within_process;
    }
    NOHCA_TRY(context->diagnostics.read_environment());
    if (const std::optional<hw::Fault> fault = context->diagnostics.find_shuffle())
        context->shuffle.emplace(*fault);
    return context.release();
}

/// Many programs read only `tv_nsec` of a raw clock, so it takes the whole count where that fits.
timespec as_raw_clock(u64 nanoseconds) {
    constexpr u64 second = 1'000'000'000;
    if (nanoseconds <= std::numeric_limits<long>::max())
        return {0, static_cast<long>(nanoseconds)};
    return {static_cast<time_t>(nanoseconds / second), static_cast<long>(nanoseconds % second)};
}

} // namespace

void* nohca_open_context(ibv_context* context, const nohca_ib_alloc_ucontext_resp* answer) {
    return pointer_or_errno(open_context(context, *answer));
}

void nohca_close_context(ibv_context* context) {
    check::closing(context);
    delete &Context::from(context);
}

void nohca_describe_offloads(ibv_context* context, ibv_device_attr_ex* attr, size_t size) {
    const bool has_ethernet = Context::from(context).has_ethernet;
    if (size >= offsetof(ibv_device_attr_ex, raw_packet_caps))
        attr->packet_pacing_caps = {.qp_rate_limit_min = 1,
                                    .qp_rate_limit_max = hw::max_rate_limit,
                                    .supported_qpts =
                                        1U << IBV_QPT_RC | 1U << IBV_QPT_UC | 1U << IBV_QPT_UD |
                                        1U << IBV_QPT_XRC_SEND |
                                        (has_ethernet ? 1U << IBV_QPT_RAW_PACKET : 0)};
    if (!has_ethernet || size < offsetof(ibv_device_attr_ex, max_wq_type_rq))
        return;
    attr->tso_caps = {.max_tso = hw::max_segmented, .supported_qpts = 1U << IBV_QPT_RAW_PACKET};
    attr->rss_caps.rx_hash_function = IBV_RX_HASH_FUNC_TOEPLITZ;
    attr->rss_caps.rx_hash_fields_mask = 2 * IBV_RX_HASH_DST_PORT_UDP - 1;
}

int nohca_admit_imported_region(ibv_context* context) {
    Context& device = Context::from(context);
    if (device.has_payload_cqs)
        return EOPNOTSUPP;
    device.has_imported_regions = true;
    return 0;
}

int nohca_query_rt_values(ibv_context* context, ibv_values_ex* values) {
    const Context& state = Context::from(context);
    if ((values->comp_mask & ~u32{IBV_VALUES_MASK_RAW_CLOCK}) != 0)
        return EINVAL;
    if (values->comp_mask == 0)
        return 0;

    ibv_device_attr_ex device;
    nohca_ib_query_device_resp answer;
    if (const int error = nohca_cmd_query_device(context, &device, &answer); error != 0)
        return error;
    if (state.shared.alive().load() == 0)
        return EIO;
    values->raw_clock = as_raw_clock(answer.clock);
    return 0;
}

void nohca_report_address(ibv_context* context, const ibv_ah_attr* path, int error) {
    Context::from(context).diagnostics.report({.action = hw::Action::create_ah}, error, *path);
}

int nohca_note_region(ibv_context* context, void* address, size_t length, int access, int error) {
    return Context::from(context).diagnostics.note_region(address, length, access, error);
}

int nohca_note_new_region(ibv_context* context, size_t length, int error) {
    return status_and_errno(Context::from(context).diagnostics.checked_pin(
        hw::Action::reregister_region, length, error));
}

void nohca_note_filled([[maybe_unused]] void* address, [[maybe_unused]] size_t length) {
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(address, length);
}

void nohca_restore_hop_limit(nohca_ah* ah, uint8_t hop_limit) {
    if (hw::replaces_route_hop_limit(hop_limit))
        ah->made.address_vector[offsetof(hw::AddressVector, hop_limit)] = hop_limit;
}
