// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Maps memory for DMA, in scattered pages, and catches DMA that misses it.
#include "dma.hpp"

#include <cstdlib>
#include <cstring>

namespace nohca::sim {
namespace {

constexpr std::byte guard_pattern{0xa5};

bool holds_guard_pattern(ConstBytes bytes) {
    return bytes.empty() || (bytes[0] == guard_pattern &&
                             std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

} // namespace

Bytes DmaSpace::reach(hw::DmaAddress address, size_t length, firmware::DmaDirection direction) {
    const u64 index = (raw(address) - base) / page_size;
    const size_t offset = raw(address) % page_size;
    if (index < pages_.size()) [[likely]] {
        const Page& page = pages_[index];
        if (page.contiguous != 0 && (page.writable || direction == firmware::DmaDirection::read))
            return {page.memory + offset, std::min(length, page.contiguous - offset)};
    }
    return fault(address);
}

Bytes DmaSpace::fault(hw::DmaAddress address) {
    if (faults_++ == 0 && !expects_faults_)
        complain("DMA to memory that is unmapped or read-only, at " + std::to_string(raw(address)));
    return {};
}

DmaBuffer* DmaSpace::buffer_at(u64 address) const {
    const auto found = buffers_.find(address);
    return found != buffers_.end() ? found->second : nullptr;
}

bool DmaSpace::has_page(u64 address) const {
    auto found = buffers_.lower_bound(address + page_size);
    if (found == buffers_.begin())
        return false;
    --found;
    return address < found->first + found->second->bytes().size();
}

u64 DmaSpace::map(Bytes memory, u8 page_shift, bool writable) {
    const size_t gap = !scatter_ || random_.chance(0.5) ? 1 : 0;
    const size_t first = align_up(pages_.size() + gap, (size_t{1} << page_shift) / page_size);
    pages_.resize(first);
    for (size_t at = 0; at < memory.size(); at += page_size)
        pages_.push_back({&memory[at], memory.size() - at, writable});
    mapped_pages_ += memory.size() / page_size;
    return base + first * page_size;
}

void DmaSpace::unmap(u64 address, size_t length) {
    std::fill_n(&pages_[(address - base) / page_size], length / page_size, Page{});
    mapped_pages_ -= length / page_size;
}

DmaBuffer::DmaBuffer(DmaSpace& space, size_t length, const Placement& placement)
    : space_(space), length_(length), placement_(placement) {
    const size_t size = align_up(std::max<size_t>(placement.offset + length, 1), page_size);
    whole_ = {static_cast<std::byte*>(std::aligned_alloc(page_size, size)), size};
    std::memset(whole_.data(), raw(guard_pattern), size);
    std::memset(data(), 0, length);
    space.buffers_[address()] = this;

    const size_t page = size_t{1} << placement.page_shift;
    const bool scattered = space.scatter_ && !placement.contiguous;
    for (Bytes rest = whole_; !rest.empty();) {
        const size_t most = scattered ? space.random_.between(1, 3) * page : rest.size();
        const Bytes run = rest.first(std::min(most, rest.size()));
        const u64 start = space.map(run, placement.page_shift, placement.writable);
        runs_.push_back({start, run.size()});
        for (size_t at = 0; at < run.size(); at += page)
            pages_.push_back(start + at);
        rest = rest.subspan(run.size());
    }
}

DmaBuffer::~DmaBuffer() {
    unmap();
    space_.buffers_.erase(address());
    if (pins != 0)
        complain("the driver has left memory pinned");
    if (!holds_guard_pattern(whole_.first(placement_.offset)) ||
        !holds_guard_pattern(whole_.subspan(placement_.offset + length_)))
        complain("a write landed just outside a buffer");
    std::free(whole_.data());
}

void DmaBuffer::unmap() {
    for (const Run& run : runs_)
        space_.unmap(run.address, run.length);
    runs_.clear();
}

} // namespace nohca::sim
