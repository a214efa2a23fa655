// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// RDMA netlink, as far as libibverbs, `rdma dev`, `rdma link` and `rdma resource show cm_id` ask.
//
// The program has a real netlink socket, of the protocol that is left to user space. So only its
// sending is replaced, and the answers are sent to it from another.

#include <linux/netlink.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <sys/sysmacros.h>

#include "adapter/os/file.hpp"
#include "entry.hpp"
#include "state.hpp"

namespace nohca::process {
namespace {

/// A device as sysfs has it. One that does not exist has no name.
struct Listed {
    explicit Listed(u32 number)
        : index(number), node("uverbs" + std::to_string(number)),
          name(os::first_line("/sys/class/infiniband_verbs/" + node + "/ibdev")) {}

    std::string attribute(const std::string& path) const {
        return os::first_line("/sys/class/infiniband/" + name + '/' + path);
    }

    u64 number(const std::string& path, int base = 10) const {
        std::string text = attribute(path);
        if (base == 16)
            std::erase(text, ':');
        return std::strtoull(text.c_str(), nullptr, base);
    }

    u32 index;
    std::string node;
    std::string name;
};

std::optional<u32> device_index_in(ConstBytes request) {
    for (size_t at = NLMSG_HDRLEN; at + sizeof(nlattr) + sizeof(u32) <= request.size();) {
        const auto attribute = load_from<nlattr>(&request[at]);
        if (attribute.nla_type == RDMA_NLDEV_ATTR_DEV_INDEX)
            return load_from<u32>(&request[at + sizeof(nlattr)]);
        at += NLA_ALIGN(std::max<size_t>(attribute.nla_len, sizeof(nlattr)));
    }
    return std::nullopt;
}

class NetlinkAnswer {
public:
    void add(u16 type, const std::string& text) {
        add_bytes(type, std::as_bytes(std::span(text.c_str(), text.size() + 1)));
    }
    void add(u16 type, std::integral auto number) { add_bytes(type, bytes_of(number)); }
    ConstBytes bytes() const { return bytes_; }
    void add_bytes(u16 type, ConstBytes value) {
        bytes_ = joined(
            bytes_,
            joined(bytes_of(nlattr{static_cast<u16>(sizeof(nlattr) + value.size()), type}), value));
        bytes_.resize(NLA_ALIGN(bytes_.size()));
    }

private:
    std::vector<std::byte> bytes_;
};

NetlinkAnswer answer_about(const Listed& device) {
    NetlinkAnswer answer;
    answer.add(RDMA_NLDEV_ATTR_DEV_INDEX, device.index);
    answer.add(RDMA_NLDEV_ATTR_DEV_NAME, device.name);
    return answer;
}

NetlinkAnswer answer_about(const Listed& device, const CmIdSummary& id) {
    NetlinkAnswer entry;
    entry.add(RDMA_NLDEV_ATTR_PORT_INDEX, u32{1});
    entry.add(RDMA_NLDEV_ATTR_RES_CM_IDN, id.handle);
    entry.add(RDMA_NLDEV_ATTR_RES_PID, id.process);
    entry.add(RDMA_NLDEV_ATTR_RES_PS, u32{id.port_space});
    entry.add(RDMA_NLDEV_ATTR_RES_STATE, id.state);
    if (id.qp != 0) {
        entry.add(RDMA_NLDEV_ATTR_RES_LQPN, id.qp);
        entry.add(RDMA_NLDEV_ATTR_RES_TYPE, id.type);
    }
    for (const auto& [type, address] : {std::pair{RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.source},
                                        {RDMA_NLDEV_ATTR_RES_DST_ADDR, id.destination}}) {
        std::array<std::byte, sizeof(sockaddr_storage)> storage{};
        store_to(storage.data(), address);
        if (address.is_ip())
            entry.add_bytes(type, storage);
    }
    NetlinkAnswer table;
    table.add_bytes(RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, entry.bytes());
    NetlinkAnswer answer = answer_about(device);
    answer.add_bytes(RDMA_NLDEV_ATTR_RES_CM_ID, table.bytes());
    return answer;
}

int list_cm_ids(const Listed& device, std::vector<NetlinkAnswer>& answers) {
    State& state = State::get();
    const std::scoped_lock lock(state.hub_lock);
    Message list = state.call_hub({Word::cm_ids, device.index}, {});
    for (CmIdSummary id{}; list.take(id);)
        answers.push_back(answer_about(device, id));
    return static_cast<int>(list.head.value);
}

/// Returns an errno.
int describe(const Listed& device, u32 command, std::string_view request,
             std::vector<NetlinkAnswer>& answers) {
    if (command == RDMA_NLDEV_CMD_RES_CM_ID_GET)
        return list_cm_ids(device, answers);
    NetlinkAnswer& answer = answers.emplace_back();
    if (command == RDMA_NLDEV_CMD_GET || command == RDMA_NLDEV_CMD_PORT_GET) {
        answer = answer_about(device);
        answer.add(RDMA_NLDEV_ATTR_PORT_INDEX, u32{1}); // of a device, it is the number of ports
    }
    switch (command) {
    case RDMA_NLDEV_CMD_GET:
        answer.add(RDMA_NLDEV_ATTR_FW_VERSION, device.attribute("fw_ver"));
        answer.add(RDMA_NLDEV_ATTR_NODE_GUID, device.number("node_guid", 16));
        answer.add(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, device.number("sys_image_guid", 16));
        answer.add(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, static_cast<u8>(device.number("node_type")));
        answer.add(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
        return 0;
    case RDMA_NLDEV_CMD_PORT_GET: {
        const std::string interface = device.attribute("ports/1/gid_attrs/ndevs/1");
        answer.add(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<u8>(device.number("ports/1/state")));
        answer.add(RDMA_NLDEV_ATTR_PORT_PHYS_STATE,
                   static_cast<u8>(device.number("ports/1/phys_state")));
        answer.add(RDMA_NLDEV_ATTR_NDEV_INDEX, u32{if_nametoindex(interface.c_str())});
        answer.add(RDMA_NLDEV_ATTR_NDEV_NAME, interface);
        return 0;
    }
    case RDMA_NLDEV_CMD_GET_CHARDEV: {
        const bool is_cm = request.contains("rdma_cm");
        if (!is_cm && !request.contains("uverbs"))
            return ENOENT;
        answer.add(RDMA_NLDEV_ATTR_CHARDEV_NAME, is_cm ? "rdma_cm" : device.node);
        answer.add(RDMA_NLDEV_ATTR_CHARDEV, u64{makedev(1, 3)});
        answer.add(RDMA_NLDEV_ATTR_CHARDEV_ABI,
                   static_cast<u64>(is_cm ? RDMA_USER_CM_ABI_VERSION : NOHCA_ABI_VERSION));
        if (!is_cm)
            answer.add(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, u32{NOHCA_DRIVER_ID});
        return 0;
    }
    case RDMA_NLDEV_CMD_SYS_GET:
        answer.add(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, u8{1});
        // Nothing is pinned, so ibv_fork_init is needless.
        answer.add(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, u8{1});
        return 0;
    default:
        return EOPNOTSUPP;
    }
}

/// About the device that the request names. A list of devices or ports that names none has all.
int describe_all(const nlmsghdr& head, ConstBytes request, std::vector<NetlinkAnswer>& answers) {
    if (RDMA_NL_GET_CLIENT(head.nlmsg_type) != RDMA_NL_NLDEV)
        return EINVAL;
    const u32 command = RDMA_NL_GET_OP(head.nlmsg_type);
    const std::string_view text(reinterpret_cast<const char*>(request.data()), request.size());
    const std::optional<u32> named = device_index_in(request);
    if (named || (command != RDMA_NLDEV_CMD_GET && command != RDMA_NLDEV_CMD_PORT_GET)) {
        const Listed device(named.value_or(0));
        return device.name.empty() ? EINVAL : describe(device, command, text, answers);
    }
    for (Listed device(0); !device.name.empty(); device = Listed(device.index + 1))
        describe(device, command, text, answers);
    return 0;
}

/// It binds one that has none, as sending would.
sockaddr_nl address_of(int socket) {
    sockaddr_nl address{.nl_family = AF_NETLINK};
    socklen_t size = sizeof(address);
    std::ignore = bind(socket, reinterpret_cast<sockaddr*>(&address), size);
    os::check(getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size), "netlink");
    return {.nl_family = AF_NETLINK, .nl_pid = address.nl_pid};
}

} // namespace

int answer_netlink(int socket, ConstBytes request) {
    return guarded([&] {
        if (request.size() < sizeof(nlmsghdr))
            throw Refusal{EINVAL};
        const auto head = load_from<nlmsghdr>(request.data());
        const sockaddr_nl asker = address_of(socket);
        const os::Descriptor teller(
            os::check(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_USERSOCK), "netlink"));
        const auto tell = [&](u16 type, u16 flags, ConstBytes body) {
            const auto message =
                joined(bytes_of(nlmsghdr{static_cast<u32>(NLMSG_LENGTH(body.size())), type, flags,
                                         head.nlmsg_seq, asker.nl_pid}),
                       body);
            sendto(teller.get(), message.data(), message.size(), MSG_DONTWAIT,
                   reinterpret_cast<const sockaddr*>(&asker), sizeof(asker));
        };

        std::vector<NetlinkAnswer> answers;
        const int error = describe_all(head, request, answers);
        const bool is_list = (head.nlmsg_flags & NLM_F_DUMP) != 0;
        for (const NetlinkAnswer& answer : answers) {
            if (!answer.bytes().empty())
                tell(head.nlmsg_type, is_list ? NLM_F_MULTI : 0, answer.bytes());
        }
        if (error == 0 && is_list)
            tell(NLMSG_DONE, NLM_F_MULTI, bytes_of(error));
        else if (error != 0 || (head.nlmsg_flags & NLM_F_ACK) != 0)
            tell(NLMSG_ERROR, NLM_F_CAPPED, bytes_of(nlmsgerr{-error, head}));
        return 0;
    });
}

} // namespace nohca::process
