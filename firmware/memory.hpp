// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The firmware's own memory: owners for what the board hands out, and how a command fails.
#pragma once

#include <new>

#include <nohca/base/result.hpp>
#include <nohca/hw/mailbox.hpp>

#include "board.hpp"

namespace nohca::firmware {

struct Refusal {
    hw::Status status;
    hw::Detail detail;
};

/// How a command, or a step of one, ends.
template <class T = void>
using Outcome = std::expected<T, Refusal>;

constexpr auto refuse(hw::Status status, hw::Detail detail) {
    return fail(Refusal{status, detail});
}

constexpr auto bad_argument(hw::Detail detail) {
    return refuse(hw::Status::bad_argument, detail);
}

template <class T, class... Arguments>
Outcome<T*> create(Board& board, Arguments&&... arguments) {
    static_assert(alignof(T) <= 8);
    void* memory = board.allocate(sizeof(T));
    if (!memory)
        return refuse(hw::Status::no_resources, hw::Detail::memory);
    return new (memory) T(std::forward<Arguments>(arguments)...);
}

template <class T>
void destroy(Board& board, T* object) {
    object->~T();
    board.release(object, sizeof(T));
}

/// An array whose size a command chooses. It starts zeroed.
template <class T>
    requires std::is_trivially_copyable_v<T>
class Array {
public:
    Array() = default;
    Array(Array&& other) noexcept { swap(other); }
    Array& operator=(Array&& other) noexcept {
        swap(other);
        return *this;
    }
    ~Array() {
        if (board_)
            board_->release(items_.data(), items_.size_bytes());
    }

    static Outcome<Array> create(Board& board, size_t count) {
        Array array;
        if (count == 0)
            return array;
        void* memory = board.allocate(count * sizeof(T));
        if (!memory)
            return refuse(hw::Status::no_resources, hw::Detail::memory);
        array.board_ = &board;
        array.items_ = {static_cast<T*>(memory), count};
        return array;
    }

    u32 size() const { return static_cast<u32>(items_.size()); }
    std::span<T> items() const { return items_; }
    T& operator[](size_t index) const { return items_[index]; }

    /// For an array whose size is a power of two, used as a ring.
    T& wrapped(u32 index) const { return items_[index & (items_.size() - 1)]; }

private:
    void swap(Array& other) noexcept {
        std::swap(board_, other.board_);
        std::swap(items_, other.items_);
    }

    Board* board_ = nullptr;
    std::span<T> items_;
};

} // namespace nohca::firmware
