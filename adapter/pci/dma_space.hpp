// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The addresses that one PCI function can reach, and where they lie in this process.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <nohca/base/result.hpp>

#include "firmware/base/board.hpp"
#include "memory_file.hpp"

namespace nohca::pci {

using firmware::DmaDirection;

/// std::errc, since the client is told an errno.
using Status = std::expected<void, std::errc>;

class DmaSpace : Pinned {
public:
    static constexpr u64 page_size = 4096;
    static constexpr size_t max_maps = 65535;
    static constexpr size_t max_files = 256;

    struct Map {
        u64 address;
        u64 size;
        u64 file_offset;
        bool readable;
        bool writable;
    };

    /// Without a file, the range exists but is out of reach, as ROMs and other devices' BARs are.
    Status add(const Map& map, os::Descriptor file);
    /// Removes every map inside the range. It refuses to cut one in two.
    Status remove(u64 address, u64 size);
    void clear();
    /// With each map's file, or -1.
    void for_each(const std::function<void(const Map&, int file)>& visit) const;

    /// Nothing is in reach until this is set.
    void set_bus_master(bool enabled);
    bool bus_master() const { return bus_master_; }

    /// See Board::map.
    Bytes translate(u64 address, size_t length, DmaDirection direction) {
        if (ram_[0].reaches(address, direction)) [[likely]]
            return ram_[0].from(address, length);
        if (ram_[1].reaches(address, direction))
            return ram_[1].from(address, length);
        return translate_slowly(address, length, direction);
    }

    /// Where the guard finds the lease, if there is one.
    void guard_lease(std::optional<hw::DmaAddress> address);
    /// Takes the lease's present value as the one that the guest has granted.
    void accept_lease(hw::DmaAddress address);
    /// See Guard::alarm.
    void set_alarm(int descriptor) { guard_.alarm = descriptor; }
    bool tripped() const {
        return guard_.trip.load(std::memory_order_relaxed) != Guard::Trip::none;
    }
    /// Undoes a trip, once firmware has stopped, and tells what it was.
    Guard::Trip recover();
    void for_each_file(void (MemoryFile::*visit)()) const;

private:
    struct Window {
        u64 start = 0;
        std::array<u64, 2> reach{}; ///< by direction: the size, or 0 without that permission
        std::byte* data = nullptr;

        bool reaches(u64 address, DmaDirection direction) const {
            return address - start < reach[raw(direction)];
        }
        u64 size() const { return std::max(reach[0], reach[1]); }
        Bytes from(u64 address, size_t length) const {
            const u64 offset = address - start;
            return {data + offset, std::min<u64>(length, size() - offset)};
        }
    };

    struct Region {
        Window window;
        u64 last; ///< address of the last byte
        std::shared_ptr<MemoryFile> file;
    };

    Bytes translate_slowly(u64 address, size_t length, DmaDirection direction);
    std::expected<std::shared_ptr<MemoryFile>, std::errc> open(const Map& map, os::Descriptor file);
    std::map<u64, Region>::iterator first_ending_from(u64 address);
    void forget_translations();

    // Three levels. Without an IOMMU, all RAM is in two maps, below and above the PCI hole.
    std::array<Window, 2> ram_;       ///< the largest two that have been used
    std::array<Window, 1024> recent_; ///< by page number
    bool recent_empty_ = true;
    Guard guard_;
    std::map<u64, Region> regions_; ///< by start

    /// A file is mapped once, however many regions lie in it: the kernel allows 65,530 mappings.
    std::vector<std::weak_ptr<MemoryFile>> files_;
    bool bus_master_ = false;
};

} // namespace nohca::pci
