// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An open /dev/infiniband/uverbsN: what ib_uverbs keeps for one, which is handles and who uses
// whom.
#pragma once

#include <map>
#include <ranges>

#include "event_file.hpp"
#include "process/common/addresses.hpp"

namespace nohca::process {

/// Behind a handle. Its destructor destroys the core's object.
struct Object : Pinned {
    virtual ~Object() = default;
    /// For one that the core may refuse to destroy: does that first, or throws.
    virtual void let_go() {}

    u32 handle = 0;
    u32 users = 0;
};

/// An object that another needs, and that cannot be destroyed meanwhile. It may be none.
template <class T>
class Used : Pinned {
public:
    explicit Used(T* object = nullptr) { reset(object); }
    ~Used() { reset(nullptr); }

    void reset(T* object) {
        if (object)
            ++object->users;
        if (T* former = std::exchange(object_, object))
            --former->users;
    }
    T* get() const { return object_; }
    T* operator->() const { return object_; }

private:
    T* object_ = nullptr;
};

/// The events of one object in one file. libibverbs waits for each that the program has read.
class EventCount {
public:
    EventCount(std::shared_ptr<EventFile> file, u64 user_handle)
        : file_(std::move(file)), user_handle_(user_handle) {}

    void add(u32 type = 0) {
        if (!file_)
            return;
        ++count_;
        file_->add({.element = user_handle_, .event_type = type});
    }
    /// Once no more can come. Returns how many have been read.
    u32 finish() { return count_ == 0 ? 0 : count_ - file_->withdraw(user_handle_); }

private:
    std::shared_ptr<EventFile> file_;
    u64 user_handle_;
    std::atomic<u32> count_ = 0;
};

/// One of libibverbs' write() commands, with the driver's parts apart.
class Call {
public:
    template <class T>
    T request() const {
        if (core_in.size() < sizeof(T))
            throw Refusal{ENOSPC};
        return load_from<T>(core_in.data());
    }

    /// As nohca-abi.h has it: a short one is padded, and an unknown tail must be zero.
    template <class T>
    T driver_request() const {
        T request{};
        const size_t known = std::min(driver_in.size(), sizeof(T));
        std::ranges::copy(driver_in.first(known), bytes_of(request).begin());
        if (!is_zero(driver_in.subspan(known)))
            throw Refusal{EOPNOTSUPP};
        return request;
    }

    void respond(const auto& response) const { fill(core_out, bytes_of(response)); }
    void respond_for_driver(const auto& response) const { fill(driver_out, bytes_of(response)); }
    /// For an extended command's `response_length`.
    u32 room_for(const auto& response) const { return std::min(core_out.size(), sizeof(response)); }

    static void fill(Bytes target, ConstBytes source) {
        source = source.first(std::min(source.size(), target.size()));
        std::fill(std::ranges::copy(source, target.begin()).out, target.end(), std::byte{0});
    }

    ConstBytes core_in;
    ConstBytes driver_in;
    Bytes core_out;
    Bytes driver_out;
};

inline constexpr u32 query_device_command =
    u32{IB_USER_VERBS_CMD_FLAG_EXTENDED} | IB_USER_VERBS_EX_CMD_QUERY_DEVICE;

/// For a destination on another machine, when the hub cannot receive from there.
void explain_port_error(int error);

class Context final : public DeviceListener, Pinned {
public:
    /// The `status` page is the start of the file that the program has open.
    Context(nohca_host& adapter, const os::Descriptor& status, u32 first_handle = 1);
    ~Context();

    /// Throws Refusal or std::system_error.
    void run(u32 command, const Call& call);
    void wake(hw::Wake wake) { host.board.wake(doorbell_, wake); }

    nohca_core* core() const { return host.core(); }
    /// Throws before the command GET_CONTEXT.
    nohca_core_context* opened() const;
    u32 number() const { return nohca_core_context_number(opened()); }
    const std::shared_ptr<EventFile>& async_events() const { return async_events_; }
    /// Returns the adapter's clock.
    u64 sync_clock();

    void open(const Call& call);
    void create_channel(const Call& call);
    std::shared_ptr<EventFile> channel(int descriptor) const;

    /// For a path whose source GID and route have been checked, as ib_core does.
    nohca_path resolve(nohca_path path) const;

    template <class T>
    T& add(std::unique_ptr<T> object) {
        T& added = *object;
        added.handle = next_handle_++;
        objects_[added.handle] = std::move(object);
        return added;
    }

    template <class T>
    T& find(u32 handle) const {
        const auto found = objects_.find(handle);
        T* object = found == objects_.end() ? nullptr : dynamic_cast<T*>(found->second.get());
        if (!object)
            throw Refusal{EINVAL};
        return *object;
    }

    /// Throws if it is in use.
    template <class T>
    std::unique_ptr<T> take_out(u32 handle) {
        T& object = find<T>(handle);
        if (object.users != 0)
            throw Refusal{EBUSY};
        object.let_go();
        return std::unique_ptr<T>(static_cast<T*>(objects_.extract(handle).mapped().release()));
    }

    nohca_host& host;

private:
    void hear_of_death() override;
    void hear_of_port(bool active) override;

    Mapping<nohca_ib_status> status_;
    nohca_core_context* core_context_ = nullptr;
    u64 doorbell_ = 0;
    std::shared_ptr<EventFile> async_events_;
    std::vector<std::shared_ptr<EventFile>> channels_;
    std::map<u32, std::unique_ptr<Object>> objects_;
    u32 next_handle_;
};

} // namespace nohca::process
