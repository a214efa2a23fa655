// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the replaced libc functions call once a program uses RDMA. Each returns a negative errno for
// a failure, and none throws.
#pragma once

#include <optional>
#include <string_view>

#include <nohca/base/types.hpp>

struct ib_uverbs_ioctl_hdr;

namespace nohca::process {

/// Null outside `nohca run`.
const char* fabric_directory();
/// Starts the fabric's hub again, for a process that has outlived the command of `nohca run`.
int revive_hub();

/// Makes sure that the fabric's files stay for as long as this process.
void keep_fabric();

/// Before a file in sysfs is opened. Any name that is no counter's is left alone.
void refresh_counter(std::string_view name);

int open_uverbs(u32 device);
/// Nothing if the descriptor is not one of those.
std::optional<int> call_uverbs(int descriptor, ib_uverbs_ioctl_hdr& call);
/// After the program has closed one.
void note_closed_uverbs();

/// For a request that the program sends on what it takes for a socket of NETLINK_RDMA.
int answer_netlink(int socket, ConstBytes request);

int open_ucma();
/// Whether a write could be a command of ucma's. It is cheap.
bool looks_like_ucma(const void* bytes, size_t length);
/// What destroying an id does with events that wait: it may instead fail with EBUSY.
enum class Unread : bool { discard, refuse };
/// Nothing if the descriptor is not one of those. It never waits: EAGAIN stands for no event.
std::optional<int> call_ucma(int descriptor, ConstBytes command, Unread unread = Unread::discard);

} // namespace nohca::process
