// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The move to INIT leaves an attribute out of its mask.
#include "helper.hpp"

int main() {
    const End end;
    ibv_qp_attr settings = end.settings_for(end);
    settings.qp_state = IBV_QPS_INIT;
    check(ibv_modify_qp(end.qp, &settings, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
          "ibv_modify_qp");
}
