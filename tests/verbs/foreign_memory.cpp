// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// MRs of memory that is not the process's own: device memory, and dma-bufs.
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "support/child.hpp"
#include "support/traffic.hpp"

namespace checks {
namespace {

ibv_dm* allocate(const Rig& rig, size_t length) {
    ibv_alloc_dm_attr attr{.length = length};
    return ibv_alloc_dm(rig.context, &attr);
}

/// A memfd and the program's view of it.
struct File : Memory {
    static constexpr u32 size = 256 * kib;

    File() : Memory(size), descriptor(memfd_create("buffer", MFD_ALLOW_SEALING)) {
        EXPECT_OK(ftruncate(descriptor, size));
        EXPECT_OK(fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK));
        EXPECT(mmap(bytes().data(), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                    descriptor, 0) != MAP_FAILED);
    }

    int descriptor;
};

void use_as_dmabuf(const Rig& rig, const File& file, int buffer) {
    constexpr int rights = remote_rights | IBV_ACCESS_LOCAL_WRITE;
    constexpr u32 offset = 8 * kib + 40;
    constexpr u32 length = Link::size;
    const Link link(rig);
    EXPECT_REFUSED(ibv_reg_dmabuf_mr(rig.pd, 0, File::size + 4 * kib, 0, buffer, rights), EINVAL);
    EXPECT_REFUSED(ibv_reg_dmabuf_mr(rig.pd, 0, length, 0, 999, rights), EBADF);
    const Owned mr(ibv_reg_dmabuf_mr(rig.pd, offset, length, offset, buffer, rights));
    EXPECT_OK(close(buffer));

    fill(link.source.bytes(), 1);
    run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, length), {offset, mr->rkey}});
    EXPECT(holds(file.bytes(offset, length), 1));
    EXPECT(file.bytes()[offset - 1] == 0 && file.bytes()[offset + length] == 0);
    fill(file.bytes(offset, length), 2);
    run(link.from, {IBV_WR_RDMA_WRITE, {offset, length, mr->lkey}, link.target.remote()});
    EXPECT(holds(link.target.bytes(), 2));
    run(link.from, {IBV_WR_RDMA_READ, link.source.sge(0, 1), {offset + length, mr->rkey}},
        IBV_WC_REM_ACCESS_ERR);
}

} // namespace

CHECK(device_memory_is_copied_and_registered_from_zero) {
    constexpr u32 offset = 70'004;
    const Link link(rig);
    const Memory copy(Link::size);
    // The larger lies in scattered pages.
    for (const u32 length : {256U, Link::size}) {
        const u32 start = length == 256 ? 12 : offset;
        const Owned dm(allocate(rig, start + length));
        const Owned mr(
            ibv_reg_dm_mr(rig.pd, dm, start, length, all_rights | IBV_ACCESS_ZERO_BASED));
        EXPECT_EQ(ibv_free_dm(dm), EBUSY);
        fill(link.source.bytes(0, length), 1);
        run(link.from, {IBV_WR_RDMA_WRITE, link.source.sge(0, length), {0, mr->rkey}});
        EXPECT_OK(ibv_memcpy_from_dm(copy.bytes().data(), dm, start, length));
        EXPECT(holds(copy.bytes(0, length), 1));
        fill(copy.bytes(0, length), 2);
        EXPECT_OK(ibv_memcpy_to_dm(dm, start, copy.bytes().data(), length));
        run(link.from, {IBV_WR_RDMA_WRITE, {0, length, mr->lkey}, link.target.remote()});
        EXPECT(holds(link.target.bytes(0, length), 2));

        EXPECT_EQ(ibv_memcpy_to_dm(dm, start + 4, copy.bytes().data(), length), EFAULT);
        EXPECT_EQ(ibv_memcpy_to_dm(dm, 2, copy.bytes().data(), 4), EINVAL);
        EXPECT_REFUSED(ibv_reg_dm_mr(rig.pd, dm, start + 1, length, IBV_ACCESS_ZERO_BASED), EINVAL);
        EXPECT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, rig.pd, nullptr, 0, 0),
                  IBV_REREG_MR_ERR_CMD);
    }
}

CHECK(device_memory_runs_out_and_comes_back_zeroed) {
    ibv_device_attr_ex device{};
    EXPECT_OK(ibv_query_device_ex(rig.context, nullptr, &device));
    for (u32 round = 0; round < 2; ++round) {
        const Owned all(allocate(rig, device.max_dm_size));
        EXPECT_REFUSED(allocate(rig, 4), ENOMEM);
        u32 word = 1;
        EXPECT_OK(ibv_memcpy_from_dm(&word, all, device.max_dm_size - 4, 4));
        EXPECT_EQ(word, 0);
        EXPECT_OK(ibv_memcpy_to_dm(all, device.max_dm_size - 4, "used", 4));
    }
    EXPECT_REFUSED(allocate(rig, 0), EINVAL);
}

KERNEL_CHECK(device_memory_is_shared_with_another_process) {
    const Owned dm(allocate(rig, 64));
    Child([&](Child&) {
        const Owned context(ibv_import_device(dup(rig.context->cmd_fd)));
        EXPECT(!ibv_import_dm(context, dm->handle + 100));
        ibv_dm* imported = ibv_import_dm(context, dm->handle);
        EXPECT(imported);
        EXPECT_OK(ibv_memcpy_to_dm(imported, 8, "from afar..", 12));
        ibv_unimport_dm(imported);
    }).join();
    std::array<char, 12> text{};
    EXPECT_OK(ibv_memcpy_from_dm(text.data(), dm, 8, text.size()));
    EXPECT(std::string(text.data()) == "from afar..");
}

KERNEL_CHECK(udmabuf_is_registered) {
    const File file;
    const udmabuf_create request{.memfd = static_cast<u32>(file.descriptor), .size = File::size};
    const int buffer = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &request);
    EXPECT_GE(buffer, 0);
    EXPECT_REFUSED(ibv_reg_dmabuf_mr(rig.pd, 0, 4 * kib, 0, file.descriptor, 0), EINVAL);
    use_as_dmabuf(rig, file, buffer);
}

/// Under `nohca run`.
PROGRAM(memfd_stands_in_for_a_dmabuf) {
    const File file;
    use_as_dmabuf(rig, file, dup(file.descriptor));
}

} // namespace checks
