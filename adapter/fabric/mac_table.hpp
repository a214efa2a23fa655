// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Behind which port each MAC address was last seen.
#pragma once

#include <algorithm>
#include <vector>

#include "port.hpp"

namespace nohca::fabric {

/// A cache of fixed size. An address that falls out of it is flooded until it speaks again.
class MacTable {
public:
    static constexpr size_t ways = 4;
    static constexpr unsigned set_bits = 10;
    static constexpr size_t capacity = ways << set_bits;

    Port* find(const hw::Mac& mac) const {
        const u64 key = key_of(mac);
        for (const Entry& entry : sets_[index_of(key)])
            if (entry.key == key)
                return entry.port;
        return nullptr;
    }

    /// Returns the port that the address has moved from, if it has.
    Port* learn(const hw::Mac& mac, Port& port) {
        if (hw::is_multicast(mac))
            return nullptr;
        // The latest speaker comes first, so the last entry is the one to replace.
        const u64 key = key_of(mac);
        Set& set = sets_[index_of(key)];
        if (set[0].key == key && set[0].port == &port) [[likely]]
            return nullptr;
        Entry moving{key, &port};
        for (Entry& entry : set) {
            std::swap(entry, moving);
            if (moving.key == key)
                return moving.port == &port ? nullptr : moving.port;
        }
        return nullptr;
    }

    void forget(const Port& port) {
        forget_if([&](const Port& each) { return &each == &port; });
    }

    void forget_if(auto is_gone) {
        for (Set& set : sets_)
            for (Entry& entry : set)
                if (entry.port && is_gone(*entry.port))
                    entry.port = nullptr;
    }

private:
    struct Entry {
        u64 key;
        Port* port;
    };
    using Set = std::array<Entry, ways>;

    static u64 key_of(const hw::Mac& mac) {
        const std::byte* bytes = bytes_of(mac).data();
        return u64{load_from<le16>(bytes + 4)} << 32 | load_from<le32>(bytes);
    }
    static size_t index_of(u64 key) { return key * 0x9e3779b97f4a7c15 >> (64 - set_bits); }

    std::vector<Set> sets_{size_t{1} << set_bits};
};

} // namespace nohca::fabric
