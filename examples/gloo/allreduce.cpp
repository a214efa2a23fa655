// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An all-reduce by Gloo with a context for each RDMA device, as PyTorch has one for each interface.
// Each device reduces its own part of the data, at the same time, and every word is checked.
//
//     allreduce RANK SIZE DIRECTORY
#include <cstdio>
#include <future>
#include <list>
#include <optional>

#include <gloo/allreduce_ring_chunked.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/ibverbs/device.h>

namespace {

constexpr int count = 1 << 18;
constexpr int rounds = 10;
constexpr int ipv4_gid = 1;

/// Gloo's ibverbs transport aborts or crashes if its objects are destroyed while a completion is
/// still to come. So these last until the process exits.
struct Part {
    Part(std::string device_name, int rank, int size, const std::string& directory)
        : name(std::move(device_name)), files(directory),
          context(std::make_shared<gloo::rendezvous::Context>(rank, size)) {}

    bool reduce() {
        const int rank = context->rank;
        const int size = context->size;
        auto device = gloo::transport::ibverbs::CreateDevice({name, 1, ipv4_gid});
        context->connectFullMesh(store, device);
        allreduce.emplace(context, std::vector{data.data()}, count);
        bool right = true;
        for (int round = 0; round < rounds; ++round) {
            for (int index = 0; index < count; ++index)
                data[index] = (rank + 1) * (index + round);
            allreduce->run();
            for (int index = 0; index < count; ++index)
                right &= data[index] == size * (size + 1) / 2 * (index + round);
        }
        std::printf("rank %d on %s: %s\n", rank, name.c_str(), right ? "right" : "WRONG");

        // The others may still need this rank's QPs.
        store.set("done " + std::to_string(rank), {'y'});
        for (int peer = 0; peer < size; ++peer)
            store.get("done " + std::to_string(peer));
        return right;
    }

    std::string name;
    gloo::rendezvous::FileStore files;
    gloo::rendezvous::PrefixStore store{name, files};
    std::shared_ptr<gloo::rendezvous::Context> context;
    std::vector<int> data = std::vector<int>(count);
    std::optional<gloo::AllreduceRingChunked<int>> allreduce;
};

} // namespace

int main(int argc, char** argv) {
    if (argc != 4)
        return 2;
    std::list<Part> parts;
    std::vector<std::future<bool>> results;
    for (const std::string& name : gloo::transport::ibverbs::getDeviceNames()) {
        Part& part = parts.emplace_back(name, std::stoi(argv[1]), std::stoi(argv[2]), argv[3]);
        results.push_back(std::async(std::launch::async, &Part::reduce, &part));
    }
    bool right = !results.empty();
    for (std::future<bool>& result : results)
        right &= result.get();
    std::exit(right ? 0 : 1);
}
