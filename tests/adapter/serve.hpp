// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Runs the real program in a directory of its own, and talks to its sockets.
#pragma once

#include <filesystem>
#include <functional>

#include "adapter/os/socket.hpp"
#include "frames.hpp"

namespace nohca::test {

class Directory : Pinned {
public:
    Directory();
    ~Directory() { std::filesystem::remove_all(path_); }

    std::string operator/(const std::string& name) const { return path_ / name; }

private:
    std::filesystem::path path_;
};

class Program : Pinned {
public:
    /// Returns when the program has printed a line, or has ended.
    explicit Program(std::vector<std::string> arguments, const char* path = NOHCA_PROGRAM);
    ~Program();

    pid_t pid() const { return pid_; }
    const std::string& first_line() const { return first_line_; }
    bool ready() const { return first_line_.starts_with("ready"); }
    std::string errors() const;
    /// Whether the text comes among them. A server writes its log a little later.
    bool says(const std::string& text) const;
    /// Without its end; empty once the program has closed its output.
    std::string next_line() const;
    /// All of it, once the program has closed it.
    std::string output() const;

    /// The exit status, after `signal` if there is one.
    int finish(int signal = 0);

private:
    os::Descriptor output_;
    os::Descriptor errors_;
    pid_t pid_ = 0;
    std::string first_line_;
};

/// Split at spaces.
std::vector<std::string> words_of(const std::string& line);

/// How long a test waits for what must happen.
inline constexpr int patience_ms = 20'000;

bool eventually(const std::function<bool()>& condition);
bool readable(const os::Descriptor& descriptor, int milliseconds = patience_ms);
bool writable(const os::Descriptor& descriptor, int milliseconds = patience_ms);

// These block, and throw when the other side is gone or silent.
os::Descriptor connect(const std::string& address);
void write_all(const os::Descriptor& socket, ConstBytes bytes);
void read_all(const os::Descriptor& socket, Bytes bytes);

/// The far end of a stream uplink.
struct Peer {
    void send(const Frame& bytes) const;
    Frame receive() const;

    os::Descriptor socket;
};

} // namespace nohca::test
