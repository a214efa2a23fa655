// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The objects that others use, and each command of ib_uverbs that this board has.
#pragma once

#include "attributes.hpp"
#include "context.hpp"

namespace nohca::process {

/// To the adapter, an XRC domain is a PD too.
struct Domain : Pinned {
    Domain(nohca_core* in, u32 context) : core(in) {
        require(nohca_core_create_pd(core, context, &number));
    }
    ~Domain() { nohca_core_destroy_pd(core, number); }

    nohca_core* core;
    u32 number = 0;
};

struct Pd final : Object {
    explicit Pd(const Context& context) : domain(context.core(), context.number()) {}

    Domain domain;
};

struct Xrcd final : Object {
    explicit Xrcd(std::shared_ptr<Domain> shared) : domain(std::move(shared)) {}

    std::shared_ptr<Domain> domain;
};

struct Cq final : Object, Listener {
    Cq(const Context& context, std::shared_ptr<EventFile> channel, u64 user_handle)
        : completions(std::move(channel), user_handle),
          errors(context.async_events(), user_handle) {}
    ~Cq() override { Cq::let_go(); }
    void let_go() override { nohca_core_cq_destroy(std::exchange(core, nullptr)); }
    void hear(nohca_event event) override;

    nohca_core_cq* core = nullptr;
    EventCount completions;
    EventCount errors;
};

struct Srq final : Object, Listener {
    Srq(const Context& context, u64 user_handle) : events(context.async_events(), user_handle) {}
    ~Srq() override { Srq::let_go(); }
    void let_go() override { nohca_core_srq_destroy(std::exchange(core, nullptr)); }
    void hear(nohca_event event) override;

    nohca_core_srq* core = nullptr;
    EventCount events;
    Used<Pd> pd;
    Used<Xrcd> xrcd;
    Used<Cq> cq;
};

/// An ib_uverbs_ah_attr or an ib_uverbs_qp_dest.
template <class Address, class Grh>
nohca_path path_from(const Address& attributes, const Grh& grh) {
    if (attributes.port_num != 1)
        throw Refusal{EINVAL};
    nohca_path path{.has_grh = attributes.is_global != 0,
                    .source_index = grh.sgid_index,
                    .traffic_class = grh.traffic_class,
                    .service_level = attributes.sl,
                    .flow_label = grh.flow_label};
    std::ranges::copy(grh.dgid, path.destination);
    return path;
}

using Handler = void(Context& context, const Call& call);
using Method = void(Context& context, const Attributes& attributes);

// device.cpp
Handler query_device, query_port, alloc_pd, dealloc_pd, open_xrcd, close_xrcd, create_ah,
    destroy_ah;
// memory.cpp
Handler reg_mr, rereg_mr, dereg_mr, alloc_mw, dealloc_mw;
Method reg_dmabuf_mr, reg_dm_mr, advise_mr, alloc_dm, free_dm, copy_dm;
// cq.cpp
Handler create_cq, create_cq_ex, resize_cq, modify_cq, req_notify_cq, destroy_cq;
// srq.cpp
Handler create_srq, create_xsrq, modify_srq, query_srq, destroy_srq;
// qp.cpp
Handler create_qp, create_qp_ex, open_qp, modify_qp, modify_qp_ex, query_qp, destroy_qp,
    attach_mcast, detach_mcast;

/// Says on standard error why this board cannot do something, and throws.
[[noreturn]] void refuse_sharing(const char* what);

} // namespace nohca::process
