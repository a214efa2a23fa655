// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The arguments and results of one method of RDMA_VERBS_IOCTL.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "host.hpp"

namespace nohca::process {

class Attributes {
public:
    explicit Attributes(ib_uverbs_ioctl_hdr& call) : all_(call.attrs, call.num_attrs) {}

    /// Up to eight bytes stand in the attribute itself. One that is missing is empty.
    ConstBytes in(u16 id) const {
        const ib_uverbs_attr* found = find(id);
        if (!found)
            return {};
        return found->len <= sizeof(found->data) ? bytes_of(found->data).first(found->len)
                                                 : memory_of(*found);
    }

    u64 number(u16 id) const {
        const ib_uverbs_attr* found = find(id);
        if (!found)
            throw Refusal{EINVAL};
        return found->len == sizeof(u32) ? load_from<u32>(bytes_of(found->data).data())
                                         : found->data;
    }

    Bytes out(u16 id) const {
        ib_uverbs_attr* found = find(id);
        if (!found)
            return {};
        found->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
        return memory_of(*found);
    }

    /// For a new descriptor or handle.
    void give(u16 id, u64 name) const {
        ib_uverbs_attr* found = find(id);
        if (!found)
            throw Refusal{EINVAL};
        found->data = name;
    }

private:
    static Bytes memory_of(const ib_uverbs_attr& attribute) {
        return {std::bit_cast<std::byte*>(attribute.data), attribute.len};
    }

    ib_uverbs_attr* find(u16 id) const {
        const auto found = std::ranges::find(all_, id, &ib_uverbs_attr::attr_id);
        return found == all_.end() ? nullptr : &*found;
    }

    std::span<ib_uverbs_attr> all_;
};

} // namespace nohca::process
