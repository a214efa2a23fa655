// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// api.h: rules, RSS, VLAN stripping and receive work queues.
#include "api.hpp"
#include "steering.hpp"

using namespace nohca;
using namespace nohca::driver;

static_assert(NOHCA_MAX_SPREAD == hw::max_spread && NOHCA_HASH_KEY_BYTES == sizeof(hw::HashKey));
static_assert(NOHCA_MAX_SEGMENTED == hw::max_segmented);
static_assert(offsetof(nohca_frame_fields, source) == offsetof(hw::FrameFields, source) &&
              offsetof(nohca_frame_fields, transport) == offsetof(hw::FrameFields, transport));

int nohca_core_rule_create(nohca_core_qp* qp, const nohca_rule* rule, u32* number) {
    Flags<hw::RuleFlag> flags{};
    flags.set(hw::RuleFlag::passes, rule->passes);
    flags.set(hw::RuleFlag::drops, rule->drops);
    return to_c(create_rule(*qp, {.value = std::bit_cast<hw::FrameFields>(rule->value),
                                  .mask = std::bit_cast<hw::FrameFields>(rule->mask),
                                  .tag = rule->tag,
                                  .priority = rule->priority,
                                  .kind = narrowed<hw::RuleKind>(rule->kind),
                                  .flags = flags}),
                number);
}

void nohca_core_rule_destroy(nohca_core* core, u32 number) {
    destroy_rule(*core, hw::RuleNum{number});
}

int nohca_core_qp_spread(nohca_core_qp* qp, const u32* table, u32 count, const u8* key,
                         u64 fields) {
    return to_c(spread(*qp, {table, count}, array_from<hw::HashKey>(key), fields));
}

int nohca_core_qp_strip_vlan(nohca_core_qp* qp, bool on) {
    return to_c(strip_vlan(*qp, on));
}

int nohca_core_wq_move(nohca_core_qp* qp, u32 state) {
    return to_c(move_work_queue(*qp, narrowed<WorkQueueState>(state)));
}
