// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Opening and closing the device, reaching the hub, and a process's fork and exit.
#include "state.hpp"

#include <cstdio>

#include <spawn.h>
#include <sys/wait.h>

#include "adapter/os/argv.hpp"
#include "entry.hpp"
#include "objects.hpp"
#include "process/preload/descriptors.hpp"

namespace nohca::process {
namespace {

constinit std::atomic<State*> current = nullptr;

/// The adapter stays the parent's. The child must not keep its sockets open, or the parent's end
/// would go unnoticed.
void leave_to_parent() {
    current = nullptr;
    for (int descriptor = 0; descriptor < role_limit(); ++descriptor) {
        if (role_of(descriptor) == Role::hidden)
            close(descriptor);
    }
}

/// The hub may have ended with the command of `nohca run`, or may be about to.
template <class Use>
auto with_new_mail(const Use& use) {
    try {
        return use(Mail::to_hub(fabric_directory()));
    } catch (const std::system_error&) {
        if (revive_hub() != 0)
            throw Refusal{ENODEV};
        return use(Mail::to_hub(fabric_directory()));
    }
}

std::set<u64> open_files() {
    std::set<u64> identities;
    for (int descriptor = 0; descriptor < role_limit(); ++descriptor) {
        if (role_of(descriptor) == Role::uverbs)
            identities.insert(identity_of(descriptor));
    }
    return identities;
}

[[gnu::destructor]] void at_exit() {
    if (State* state = State::find())
        state->report_at_exit();
}

} // namespace

State* State::find() {
    return current.load(std::memory_order_acquire);
}

State& State::get() {
    [[maybe_unused]] static const int handler = pthread_atfork(nullptr, nullptr, leave_to_parent);
    State* known = find();
    if (known)
        return *known;
    auto made = std::make_unique<State>();
    return current.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

nohca_host& State::host(u32 device) {
    std::unique_ptr<nohca_host>& kept = hosts_[device];
    const auto uses_it = [&](const auto& each) { return &each.second->host == kept.get(); };
    if (kept && !kept->is_alive() && std::ranges::none_of(contexts_, uses_it) && !stand_in_)
        kept.reset();
    if (!kept)
        kept = std::make_unique<nohca_host>(
            with_new_mail([&](Mail mail) { return Membership::join(std::move(mail), device); }));
    return *kept;
}

int State::open_context(u32 device) {
    if (device >= max_devices)
        throw Refusal{ENOENT};
    nohca_host& adapter = host(device);
    os::Descriptor file = Mapping<nohca_ib_status>::make_file("nohca uverbs");
    contexts_[identity_of(file.get())] = std::make_unique<Context>(adapter, file);
    const int descriptor = file.get();
    set_role(descriptor, Role::uverbs);
    file.release();
    return descriptor;
}

Context* State::context_for(int descriptor) {
    const auto found = contexts_.find(identity_of(descriptor));
    if (found == contexts_.end()) {
        if (role_of(descriptor) == Role::uverbs)
            refuse_sharing(
                "a forked child cannot use its parent's context, and must open the device itself");
        return nullptr;
    }
    set_role(descriptor, Role::uverbs);
    if (static_cast<size_t>(descriptor) < by_descriptor_.size())
        by_descriptor_[descriptor].store(found->second.get(), std::memory_order_release);
    return found->second.get();
}

Context* State::context_or_stand_in(int descriptor) {
    if (role_of(descriptor) != Role::uverbs || contexts_.contains(identity_of(descriptor)))
        return context_for(descriptor);
    // So that none is taken for a handle of the parent's.
    constexpr u32 first_handle = 1U << 31;
    if (!stand_in_)
        stand_in_ = std::make_unique<Context>(
            host(0), Mapping<nohca_ib_status>::make_file("nohca uverbs"), first_handle);
    return stand_in_.get();
}

void State::release_closed_contexts() {
    for (size_t descriptor = 0; descriptor < by_descriptor_.size(); ++descriptor) {
        if (by_descriptor_[descriptor] && role_of(static_cast<int>(descriptor)) != Role::uverbs)
            by_descriptor_[descriptor] = nullptr;
    }
    const std::set<u64> open = open_files();
    if (std::erase_if(contexts_, [&](const auto& each) { return !open.contains(each.first); }) == 0)
        return;
    for (const auto& each : hosts_) {
        if (each)
            each->board.report();
    }
}

void State::report_at_exit() {
    // exit() may have been called from a signal handler that interrupted a verb.
    const std::unique_lock lock(verbs_lock, std::try_to_lock);
    for (const auto& each : hosts_) {
        if (lock && each)
            each->board.report_if_free();
    }
}

Message State::call_hub(Head head, ConstBytes body, std::span<const int> descriptors) {
    const std::scoped_lock lock(hub_lock);
    const auto call = [&] {
        try {
            return hub_->call(head, body, descriptors);
        } catch (const std::system_error&) {
            hub_.reset();
            throw;
        }
    };
    if (hub_)
        return call();
    return with_new_mail([&](Mail mail) {
        hub_ = std::move(mail);
        hide(hub_->descriptor());
        return call();
    });
}

void State::hold_hub() {
    const std::scoped_lock lock(hub_lock);
    // It stays while it has a client. For its own slot, this call does nothing else.
    if (!hub_)
        call_hub({Word::groups, raw(Slot::hub)}, {});
}

void keep_fabric() {
    guarded([] {
        State::get().hold_hub();
        return 0;
    });
}

int revive_hub() {
    const char* program = std::getenv(program_variable);
    const char* devices = std::getenv(devices_variable);
    if (!program)
        return -ENODEV;
    const std::vector words = hub_command(program, fabric_directory(), devices ? devices : "");
    std::array<char*, 1> no_environment{};
    pid_t child = 0;
    if (posix_spawn(&child, program, nullptr, nullptr, os::argv_of(words).data(),
                    no_environment.data()) != 0)
        return -ENODEV;
    // The program may have reaped it, or may ignore SIGCHLD. It has ended then too.
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
    return 0;
}

void refresh_counter(std::string_view name) {
    if (!name.empty())
        guarded([&] {
            const ConstBytes body = std::as_bytes(std::span(name));
            return static_cast<int>(State::get().call_hub({Word::counter}, body).head.value);
        });
}

int open_uverbs(u32 device) {
    return guarded([device] {
        State& state = State::get();
        const std::scoped_lock lock(state.verbs_lock);
        return state.open_context(device);
    });
}

void note_closed_uverbs() {
    guarded([] {
        if (State* state = State::find()) {
            const std::scoped_lock lock(state->verbs_lock);
            state->release_closed_contexts();
        }
        return 0;
    });
}

} // namespace nohca::process
