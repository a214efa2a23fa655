// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A scripted vfio-user client with a little RAM: as much of QEMU and a driver as tests need.
#pragma once

#include <nohca/hw/commands.hpp>
#include <nohca/hw/registers.hpp>

#include "adapter/vfio/protocol.hpp"
#include "serve.hpp"

namespace nohca::test {

class Ram : Pinned {
public:
    explicit Ram(size_t size);
    ~Ram();

    const os::Descriptor& file() const { return file_; }
    os::Descriptor copy_of_file() const { return os::Descriptor(dup(file_.get())); }
    Bytes bytes() const { return bytes_; }

private:
    os::Descriptor file_;
    Bytes bytes_;
};

class Client : Pinned {
public:
    static constexpr u32 config = 7;
    static constexpr u64 ram_address = u64{1} << 32;
    static constexpr size_t ram_size = 32 << 20;

    struct Reply {
        u32 error;
        std::vector<std::byte> body;
    };

    /// Connects and negotiates.
    explicit Client(const std::string& path);

    void send(vfio::Command command, ConstBytes body, const std::vector<int>& descriptors = {},
              u32 flags = 0);
    Reply receive();
    Reply call(vfio::Command command, ConstBytes body, const std::vector<int>& descriptors = {});

    u32 read(u32 region, u64 offset);
    void write(u32 region, u64 offset, u32 value, u32 flags = 0);
    u32 read(hw::Register which) { return read(hw::register_bar, raw(which)); }
    void write(hw::Register which, u32 value) { write(hw::register_bar, raw(which), value); }
    hw::DeviceState state() { return hw::DeviceState{read(hw::Register::state)}; }
    /// The offset of a capability in the configuration space.
    u32 capability(u8 id);

    /// Passes a new eventfd for one interrupt, and returns it.
    os::Descriptor route(u32 index, u32 vector);

    void map_ram();
    void enable(bool bus_master = true);
    /// Starts the device, with its control block at the start of RAM.
    void start();
    /// All three.
    void bring_up();
    hw::ControlBlock& block() { return *reinterpret_cast<hw::ControlBlock*>(ram.bytes().data()); }

    /// Returns where the answer will be.
    const hw::Answer& post(hw::Opcode opcode, ConstBytes payload = {});
    const hw::Answer& post_query() { return post(hw::Opcode::query_device); }

    /// Throws unless the command succeeds.
    template <hw::Command T>
    hw::ReplyTo<T> run(const T& command) {
        const ConstBytes payload = std::is_empty_v<T> ? ConstBytes{} : bytes_of(command);
        return load_from<hw::ReplyTo<T>>(await(post(hw::opcode_of<T>, payload)));
    }
    hw::DeviceInfo query() { return run(hw::QueryDevice{}); }

    os::Descriptor socket;
    Ram ram{ram_size};
    std::string capabilities;

private:
    static const std::byte* await(const hw::Answer& answer);

    u16 next_id_ = 0;
    u32 posted_ = 0;
};

} // namespace nohca::test
