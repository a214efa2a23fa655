// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The DMA map table.
#include "dma_space.hpp"

#include <algorithm>

namespace nohca::pci {

Status DmaSpace::add(const Map& map, os::Descriptor file) {
    const u64 last = map.address + map.size - 1;
    if (map.size == 0 || last < map.address)
        return fail(std::errc::invalid_argument);
    const auto next = first_ending_from(map.address);
    if (next != regions_.end() && next->first <= last)
        return fail(std::errc::file_exists);
    if (regions_.size() == max_maps)
        return fail(std::errc::no_space_on_device);

    Region region{.window = {.start = map.address}, .last = last};
    if (file) {
        if ((map.address | map.size | map.file_offset) % page_size != 0)
            return fail(std::errc::invalid_argument);
        region.file = NOHCA_TRY(open(map, std::move(file)));
        region.window.data = region.file->data() + map.file_offset;
        region.window.reach[raw(DmaDirection::read)] = map.readable ? map.size : 0;
        region.window.reach[raw(DmaDirection::write)] = map.writable ? map.size : 0;
    }
    regions_.emplace_hint(next, map.address, std::move(region));
    return {};
}

std::expected<std::shared_ptr<MemoryFile>, std::errc> DmaSpace::open(const Map& map,
                                                                     os::Descriptor file) {
    const auto fits = [&](u64 size) {
        return map.size <= size && map.file_offset <= size - map.size;
    };
    struct stat status{};
    if (fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode) || !fits(status.st_size))
        return fail(std::errc::invalid_argument);

    std::erase_if(files_, [](const auto& each) { return each.expired(); });
    for (const auto& each : files_) {
        auto known = each.lock();
        if (known->is(status) && fits(known->size()) && (known->writable() || !map.writable))
            return known;
    }
    if (files_.size() == max_files)
        return fail(std::errc::too_many_files_open);

    try {
        auto opened = std::make_shared<MemoryFile>(std::move(file), status, guard_);
        if (map.writable && !opened->writable())
            return fail(std::errc::permission_denied);
        files_.push_back(opened);
        return opened;
    } catch (const std::system_error& error) {
        return fail(std::errc{error.code().value()});
    }
}

Status DmaSpace::remove(u64 address, u64 size) {
    const u64 last = address + size - 1;
    if (size == 0 || last < address)
        return fail(std::errc::invalid_argument);
    const auto begin = first_ending_from(address);
    const auto end = regions_.upper_bound(last);
    if (begin == end)
        return {};
    if (begin->first < address || std::prev(end)->second.last > last)
        return fail(std::errc::invalid_argument);
    forget_translations();
    regions_.erase(begin, end);
    return {};
}

void DmaSpace::clear() {
    forget_translations();
    regions_.clear();
}

void DmaSpace::for_each(const std::function<void(const Map&, int file)>& visit) const {
    for (const auto& [address, region] : regions_) {
        const auto& [window, last, file] = region;
        visit({.address = address,
               .size = last - address + 1,
               .file_offset = file ? static_cast<u64>(window.data - file->data()) : 0,
               .readable = window.reaches(address, DmaDirection::read),
               .writable = window.reaches(address, DmaDirection::write)},
              file ? file->descriptor() : -1);
    }
}

void DmaSpace::set_bus_master(bool enabled) {
    if (std::exchange(bus_master_, enabled) && !enabled)
        forget_translations();
}

[[gnu::noinline]] Bytes DmaSpace::translate_slowly(u64 address, size_t length,
                                                   DmaDirection direction) {
    Window& recent = recent_[address / page_size % recent_.size()];
    if (!recent.reaches(address, direction)) {
        const auto found = first_ending_from(address);
        if (!bus_master_ || found == regions_.end() ||
            !found->second.window.reaches(address, direction))
            return {};
        recent = found->second.window;
        recent_empty_ = false;
        if (recent.size() > ram_[0].size())
            ram_[1] = std::exchange(ram_[0], recent);
        else if (recent.size() > ram_[1].size())
            ram_[1] = recent;
    }
    return recent.from(address, length);
}

void DmaSpace::guard_lease(std::optional<hw::DmaAddress> address) {
    const Bytes word =
        address ? translate(raw(*address), sizeof(u32), DmaDirection::read) : Bytes{};
    guard_.lease = reinterpret_cast<const Shared<u32>*>(word.data());
}

void DmaSpace::accept_lease(hw::DmaAddress address) {
    const Bytes word = translate(raw(address), sizeof(u32), DmaDirection::read);
    if (!word.empty())
        guard_.granted = load_from<le32>(word.data());
}

Guard::Trip DmaSpace::recover() {
    guard_.lease = nullptr;
    const Guard::Trip trip = guard_.trip.exchange(Guard::Trip::none);
    for_each_file(&MemoryFile::restore);
    return trip;
}

void DmaSpace::for_each_file(void (MemoryFile::*visit)()) const {
    for (const auto& each : files_)
        if (const auto file = each.lock())
            (*file.*visit)();
}

std::map<u64, DmaSpace::Region>::iterator DmaSpace::first_ending_from(u64 address) {
    const auto after = regions_.upper_bound(address);
    if (after != regions_.begin() && std::prev(after)->second.last >= address)
        return std::prev(after);
    return after;
}

void DmaSpace::forget_translations() {
    guard_.lease = nullptr;
    ram_ = {};
    if (!std::exchange(recent_empty_, true))
        recent_.fill({});
}

} // namespace nohca::pci
