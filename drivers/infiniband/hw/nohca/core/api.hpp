// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the files behind api.h share: the C++ side of its opaque types, and results as ints.
#pragma once

#include "api.h"
#include "context.hpp"
#include "mr.hpp"
#include "qp.hpp"

struct nohca_core final : nohca::driver::Device {
    using Device::Device;
};

struct nohca_core_context final : nohca::driver::Context {
    using Context::Context;
};

struct nohca_core_mr final : nohca::driver::Mr {
    using Mr::Mr;
};

struct nohca_core_dm final : nohca::driver::DeviceMemory {
    using DeviceMemory::DeviceMemory;
};

struct nohca_core_fast_region final : nohca::driver::FastRegion {
    using FastRegion::FastRegion;
};

struct nohca_core_cq final : nohca::driver::Cq {
    using Cq::Cq;
};

struct nohca_core_srq final : nohca::driver::Srq {
    using Srq::Srq;
};

struct nohca_core_qp final : nohca::driver::Qp {
    using Qp::Qp;
};

namespace nohca::driver {

template <class T>
int to_c(const Result<T>& result) {
    return result ? 0 : -raw(result.error());
}

/// Hands the value, if there is one, to `take`.
template <class T, std::invocable<const T&> Take>
int to_c(const Result<T>& result, Take take) {
    if (result)
        take(*result);
    return to_c(result);
}

/// For results that are one of the adapter's numbers.
template <class Number>
int to_c(const Result<Number>& result, u32* number) {
    return to_c(result, [&](Number value) { *number = raw(value); });
}

/// Makes an object, and gives it to the caller if `start` returns 0 for it.
template <class T, class Start, class... Arguments>
int create_for_c(T** created, Start start, Arguments&&... arguments) {
    const Result<T*> object = make<T>(std::forward<Arguments>(arguments)...);
    if (!object)
        return to_c(object);
    const int error = start(**object);
    if (error == 0)
        *created = *object;
    else
        unmake(*object);
    return error;
}

/// A number too large for the field becomes one that no check accepts.
template <class Enum>
Enum narrowed(u32 value) {
    return Enum{static_cast<u8>(value > 0xff ? 0xfe : value)};
}

template <class Array>
Array array_from(const u8* bytes) {
    return load_from<Array>(reinterpret_cast<const std::byte*>(bytes));
}

template <size_t size>
void array_to(u8 (&target)[size], const std::array<u8, size>& source) {
    __builtin_memcpy(target, source.data(), size);
}

inline queues::Sges sges_from(const nohca_sge* sges, u32 count) {
    static_assert(sizeof(nohca_sge) == sizeof(queues::Sge));
    return {reinterpret_cast<const queues::Sge*>(sges), count};
}

Result<hw::AddressVector> address_from(const Device& device, const nohca_path& path);

} // namespace nohca::driver
