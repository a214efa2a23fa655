// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What is particular to Ethernet QPs: rules, spreading by hash, VLAN stripping, and work queues.
#pragma once

#include <nohca/hw/steering.hpp>

#include "qp.hpp"

namespace nohca::driver {

Result<hw::RuleNum> create_rule(Qp& qp, hw::CreateRule rule);
void destroy_rule(Device& device, hw::RuleNum rule);

/// `fields` has verbs bits.
Result<> spread(Qp& qp, std::span<const u32> table, const hw::HashKey& key, u64 fields);
Result<> strip_vlan(Qp& qp, bool on);

/// The states of a receive work queue, with the values of the verbs interface.
enum class WorkQueueState : u8 { reset, ready, error };

/// A receive work queue is an Ethernet QP with no send side.
Result<> move_work_queue(Qp& qp, WorkQueueState to);

} // namespace nohca::driver
