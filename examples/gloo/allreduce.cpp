// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An all-reduce by Gloo with a context for each RDMA device, as PyTorch has one for each interface.
// Each device reduces its own part of the data, at the same time, and every word is checked.
//
//     allreduce RANK SIZE DIRECTORY
#include <cstdio>
#include <future>

#include <gloo/allreduce_ring_chunked.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/ibverbs/device.h>

namespace {

constexpr int count = 1 << 18;
constexpr int rounds = 10;
constexpr int ipv4_gid = 1;

/// Gloo's algorithms, its barriers too, do not wait for their last sends, and abort if they are
/// destroyed before those complete. A QP's sends complete in order, so one more settles that.
void take_leave(gloo::Context& context) {
    const int slot = context.nextSlot();
    for (int peer = 0; peer < context.size; ++peer) {
        if (peer == context.rank)
            continue;
        int sent = 0;
        int received = 0;
        const auto in = context.getPair(peer)->createRecvBuffer(slot, &received, sizeof(received));
        const auto out = context.getPair(peer)->createSendBuffer(slot, &sent, sizeof(sent));
        out->send();
        out->waitSend();
        in->waitRecv();
    }
}

bool reduces_on(const std::string& name, int rank, int size, const std::string& directory) {
    auto device = gloo::transport::ibverbs::CreateDevice({name, 1, ipv4_gid});
    gloo::rendezvous::FileStore files(directory);
    gloo::rendezvous::PrefixStore store(name, files);
    const auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
    context->connectFullMesh(store, device);

    std::vector<int> data(count);
    gloo::AllreduceRingChunked<int> allreduce(context, {data.data()}, count);
    bool right = true;
    for (int round = 0; round < rounds; ++round) {
        for (int index = 0; index < count; ++index)
            data[index] = (rank + 1) * (index + round);
        allreduce.run();
        for (int index = 0; index < count; ++index)
            right &= data[index] == size * (size + 1) / 2 * (index + round);
    }
    take_leave(*context);
    std::printf("rank %d on %s: %s\n", rank, name.c_str(), right ? "right" : "WRONG");
    return right;
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 4)
        return 2;
    std::vector<std::future<bool>> parts;
    for (const std::string& name : gloo::transport::ibverbs::getDeviceNames())
        parts.push_back(std::async(std::launch::async, reduces_on, name, std::stoi(argv[1]),
                                   std::stoi(argv[2]), argv[3]));
    bool right = !parts.empty();
    for (std::future<bool>& part : parts)
        right &= part.get();
    return right ? 0 : 1;
}
