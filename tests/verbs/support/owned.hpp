// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Owners of verbs objects. Making or destroying one must succeed.
#pragma once

#include <memory>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "check.hpp"

namespace checks {

struct Destroy {
    void operator()(ibv_context* context) const { EXPECT_OK(ibv_close_device(context)); }
    void operator()(ibv_pd* pd) const { EXPECT_OK(ibv_dealloc_pd(pd)); }
    void operator()(ibv_td* td) const { EXPECT_OK(ibv_dealloc_td(td)); }
    void operator()(ibv_mr* mr) const { EXPECT_OK(ibv_dereg_mr(mr)); }
    void operator()(ibv_dm* dm) const { EXPECT_OK(ibv_free_dm(dm)); }
    void operator()(ibv_mw* mw) const { EXPECT_OK(ibv_dealloc_mw(mw)); }
    void operator()(ibv_ah* ah) const { EXPECT_OK(ibv_destroy_ah(ah)); }
    void operator()(ibv_cq* cq) const { EXPECT_OK(ibv_destroy_cq(cq)); }
    void operator()(ibv_qp* qp) const { EXPECT_OK(ibv_destroy_qp(qp)); }
    void operator()(ibv_srq* srq) const { EXPECT_OK(ibv_destroy_srq(srq)); }
    void operator()(ibv_xrcd* xrcd) const { EXPECT_OK(ibv_close_xrcd(xrcd)); }
    void operator()(ibv_wq* wq) const { EXPECT_OK(ibv_destroy_wq(wq)); }
    void operator()(ibv_rwq_ind_table* table) const { EXPECT_OK(ibv_destroy_rwq_ind_table(table)); }
    void operator()(ibv_flow* flow) const { EXPECT_OK(ibv_destroy_flow(flow)); }
    void operator()(ibv_comp_channel* channel) const {
        EXPECT_OK(ibv_destroy_comp_channel(channel));
    }
    void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
    void operator()(rdma_cm_id* id) const {
        if (id->qp)
            rdma_destroy_qp(id);
        EXPECT_OK(rdma_destroy_id(id));
    }
};

template <class T>
class Owned : public std::unique_ptr<T, Destroy> {
public:
    Owned() = default;
    explicit Owned(T* made, Where where = Where::current()) : std::unique_ptr<T, Destroy>(made) {
        if (!made)
            fail("an object", where);
    }

    operator T*() const { return this->get(); }
};

using Cq = Owned<ibv_cq>;
using Qp = Owned<ibv_qp>;

inline ibv_cq_ex* extended(ibv_cq* cq) {
    return reinterpret_cast<ibv_cq_ex*>(cq);
}

} // namespace checks
