// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// MRs, MWs and device memory.
#include <cstring>

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "objects.hpp"

namespace nohca::process {
namespace {

struct Dm final : Object {
    ~Dm() override { nohca_core_dm_destroy(core); }

    nohca_core_dm* core = nullptr;
};

struct Mr final : Object {
    ~Mr() override {
        if (core)
            nohca_core_mr_destroy(core);
    }
    void let_go() override {
        require(nohca_core_mr_destroy(core));
        core = nullptr;
    }

    Used<Pd> pd;
    Used<Dm> dm;
    nohca_core_mr* core = nullptr;
    u32 key = 0;
};

struct Mw final : Object {
    void let_go() override { require(nohca_core_destroy_key(pd->domain.core, key)); }

    Used<Pd> pd;
    u32 key = 0;
};

void check_offsets(u64 address, u64 iova) {
    if ((address - iova) % getpagesize() != 0)
        throw Refusal{EINVAL};
}

void check_access(u32 flags) {
    constexpr u32 known = (IBV_ACCESS_HUGETLB << 3) - 1; // up to the two kinds of flush
    if ((flags & ~(known | IB_UVERBS_ACCESS_OPTIONAL_RANGE)) != 0)
        throw Refusal{EINVAL};
}

const Mr& add_mr(Context& context, u32 pd, nohca_region region, Dm* dm = nullptr) {
    if (!dm)
        check_offsets(region.address, region.iova);
    check_access(region.access);
    auto mr = std::make_unique<Mr>();
    mr->pd.reset(&context.find<Pd>(pd));
    mr->dm.reset(dm);
    region.pd = mr->pd->domain.number;
    region.dm = dm ? dm->core : nullptr;
    require(nohca_core_mr_create(context.core(), &region, &mr->core, &mr->key));
    return context.add(std::move(mr));
}

void respond_with(const Mr& mr, const Attributes& attributes, u16 handle, u16 lkey, u16 rkey) {
    attributes.give(handle, mr.handle);
    Call::fill(attributes.out(lkey), bytes_of(mr.key));
    Call::fill(attributes.out(rkey), bytes_of(mr.key));
}

} // namespace

void reg_mr(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_reg_mr>();
    const Mr& mr = add_mr(context, request.pd_handle,
                          {.address = request.start,
                           .length = request.length,
                           .iova = request.hca_va,
                           .access = request.access_flags});
    call.respond(ib_uverbs_reg_mr_resp{mr.handle, mr.key, mr.key});
}

void reg_dmabuf_mr(Context& context, const Attributes& attributes) {
    const auto fd = static_cast<int>(attributes.number(UVERBS_ATTR_REG_DMABUF_MR_FD));
    const nohca_region region{
        .address = attributes.number(UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
        .length = attributes.number(UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
        .iova = attributes.number(UVERBS_ATTR_REG_DMABUF_MR_IOVA),
        .access = static_cast<u32>(attributes.number(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS)),
        .dmabuf = &fd};
    respond_with(add_mr(context, attributes.number(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE), region),
                 attributes, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY,
                 UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY);
}

void reg_dm_mr(Context& context, const Attributes& attributes) {
    Dm& dm = context.find<Dm>(attributes.number(UVERBS_ATTR_REG_DM_MR_DM_HANDLE));
    const nohca_region region{
        .address = attributes.number(UVERBS_ATTR_REG_DM_MR_OFFSET),
        .length = attributes.number(UVERBS_ATTR_REG_DM_MR_LENGTH),
        .access = static_cast<u32>(attributes.number(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS))};
    respond_with(add_mr(context, attributes.number(UVERBS_ATTR_REG_DM_MR_PD_HANDLE), region, &dm),
                 attributes, UVERBS_ATTR_REG_DM_MR_HANDLE, UVERBS_ATTR_REG_DM_MR_RESP_LKEY,
                 UVERBS_ATTR_REG_DM_MR_RESP_RKEY);
}

void advise_mr(Context& context, const Attributes& attributes) {
    const Pd& pd = context.find<Pd>(attributes.number(UVERBS_ATTR_ADVISE_MR_PD_HANDLE));
    const ConstBytes list = attributes.in(UVERBS_ATTR_ADVISE_MR_SGE_LIST);
    if (list.empty())
        throw Refusal{EINVAL};
    require(nohca_core_advise(
        context.core(), pd.domain.number, attributes.number(UVERBS_ATTR_ADVISE_MR_ADVICE),
        attributes.number(UVERBS_ATTR_ADVISE_MR_FLAGS),
        reinterpret_cast<const nohca_sge*>(list.data()), list.size() / sizeof(nohca_sge)));
}

void rereg_mr(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_rereg_mr>();
    Mr& mr = context.find<Mr>(request.mr_handle);
    if (request.flags == 0 || (request.flags & ~u32{IBV_REREG_MR_FLAGS_SUPPORTED}) != 0)
        throw Refusal{request.flags == 0 ? EINVAL : EOPNOTSUPP};
    if ((request.flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0)
        check_offsets(request.start, request.hca_va);
    if ((request.flags & IBV_REREG_MR_CHANGE_ACCESS) != 0)
        check_access(request.access_flags);
    Pd* pd = (request.flags & IBV_REREG_MR_CHANGE_PD) != 0 ? &context.find<Pd>(request.pd_handle)
                                                           : mr.pd.get();
    nohca_region region{request.start, request.length, request.hca_va, pd->domain.number,
                        request.access_flags};
    require(nohca_core_mr_modify(mr.core, request.flags, &region));
    mr.pd.reset(pd);
    call.respond(ib_uverbs_rereg_mr_resp{mr.key, mr.key});
}

void dereg_mr(Context& context, const Call& call) {
    context.take_out<Mr>(call.request<ib_uverbs_dereg_mr>().mr_handle);
}

void alloc_mw(Context& context, const Call& call) {
    const auto request = call.request<ib_uverbs_alloc_mw>();
    const auto own = call.driver_request<nohca_ib_alloc_mw>();
    auto mw = std::make_unique<Mw>();
    mw->pd.reset(&context.find<Pd>(request.pd_handle));
    require(nohca_core_create_window(context.core(), mw->pd->domain.number, request.mw_type, &own,
                                     &mw->key));
    const Mw& added = context.add(std::move(mw));
    call.respond(ib_uverbs_alloc_mw_resp{added.handle, added.key});
}

void dealloc_mw(Context& context, const Call& call) {
    context.take_out<Mw>(call.request<ib_uverbs_dealloc_mw>().mw_handle);
}

void alloc_dm(Context& context, const Attributes& attributes) {
    auto dm = std::make_unique<Dm>();
    require(nohca_core_dm_create(context.core(), attributes.number(UVERBS_ATTR_ALLOC_DM_LENGTH),
                                 attributes.number(UVERBS_ATTR_ALLOC_DM_ALIGNMENT), &dm->core));
    attributes.give(UVERBS_ATTR_ALLOC_DM_HANDLE, context.add(std::move(dm)).handle);
}

void free_dm(Context& context, const Attributes& attributes) {
    context.take_out<Dm>(attributes.number(UVERBS_ATTR_FREE_DM_HANDLE));
}

void copy_dm(Context& context, const Attributes& attributes) {
    const Dm& dm = context.find<Dm>(attributes.number(NOHCA_IB_ATTR_DM_COPY_HANDLE));
    nohca_ib_dm_copy copy{};
    Call::fill(bytes_of(copy), attributes.in(NOHCA_IB_ATTR_DM_COPY_REQUEST));
    void* bytes = nullptr;
    require(nohca_core_dm_locate(dm.core, &copy, &bytes));
    void* buffer = std::bit_cast<void*>(copy.address);
    if (copy.length != 0)
        std::memcpy(copy.to_device != 0 ? bytes : buffer, copy.to_device != 0 ? buffer : bytes,
                    copy.length);
}

} // namespace nohca::process
