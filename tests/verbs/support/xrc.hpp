// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the checks of XRC share.
#pragma once

#include "rig.hpp"

namespace checks {

/// Returns a new SRQ for four receives, or null and an errno.
inline ibv_srq* create_xrc_srq(const Rig& rig, ibv_xrcd* domain, ibv_cq* cq) {
    ibv_srq_init_attr_ex attr{.attr = {.max_wr = 4, .max_sge = 1},
                              .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                           IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                              .srq_type = IBV_SRQT_XRC,
                              .pd = rig.pd,
                              .xrcd = domain,
                              .cq = cq};
    return ibv_create_srq_ex(rig.context, &attr);
}

} // namespace checks
