// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Processes and sockets for tests.
#include "serve.hpp"

#include <csignal>
#include <iterator>
#include <sstream>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "adapter/os/argv.hpp"

namespace nohca::test {
namespace {

bool wait_for(const os::Descriptor& descriptor, short events, int milliseconds) {
    pollfd wanted{.fd = descriptor.get(), .events = events};
    return poll(&wanted, 1, milliseconds) == 1;
}

} // namespace

Directory::Directory() {
    std::string name = std::filesystem::temp_directory_path() / "nohca-test-XXXXXX";
    if (!mkdtemp(name.data()))
        os::throw_errno("mkdtemp");
    path_ = name;
}

Program::Program(std::vector<std::string> arguments, const char* path)
    : errors_(memfd_create("errors", MFD_CLOEXEC)) {
    arguments.insert(arguments.begin(), path);
    const std::vector argv = os::argv_of(arguments);

    std::array<int, 2> ends{};
    os::check(pipe2(ends.data(), O_CLOEXEC), "pipe");
    output_ = os::Descriptor(ends[0]);
    pid_ = os::check(fork(), "fork");
    if (pid_ == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(errors_.get(), STDERR_FILENO);
        execv(argv[0], argv.data());
        _exit(127);
    }
    close(ends[1]);
    first_line_ = next_line();
}

std::string Program::next_line() const {
    std::string line;
    for (char each = 0; readable(output_) && read(output_.get(), &each, 1) == 1 && each != '\n';)
        line += each;
    return line;
}

Program::~Program() {
    if (pid_ != 0)
        finish(SIGKILL);
}

std::string Program::errors() const {
    std::string text(65536, '\0');
    text.resize(pread(errors_.get(), text.data(), text.size(), 0));
    return text;
}

bool Program::says(const std::string& text) const {
    return eventually([&] { return errors().contains(text); });
}

std::string Program::output() const {
    std::string text = first_line_.empty() ? "" : first_line_ + '\n';
    for (char each = 0; readable(output_) && read(output_.get(), &each, 1) == 1;)
        text += each;
    return text;
}

int Program::finish(int signal) {
    kill(pid_, signal);
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

std::vector<std::string> words_of(const std::string& line) {
    std::istringstream stream(line);
    return {std::istream_iterator<std::string>(stream), {}};
}

bool eventually(const std::function<bool()>& condition) {
    for (int waited = 0; waited < patience_ms; waited += 2) {
        if (condition())
            return true;
        usleep(2000);
    }
    return false;
}

bool readable(const os::Descriptor& descriptor, int milliseconds) {
    return wait_for(descriptor, POLLIN, milliseconds);
}

bool writable(const os::Descriptor& descriptor, int milliseconds) {
    return wait_for(descriptor, POLLOUT, milliseconds);
}

os::Descriptor connect(const std::string& address) {
    return os::connect_to(os::Address::resolve(address).front());
}

void write_all(const os::Descriptor& socket, ConstBytes bytes) {
    while (!bytes.empty()) {
        if (!writable(socket))
            throw std::runtime_error("the other side takes nothing");
        bytes = bytes.subspan(
            os::check(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send"));
    }
}

void read_all(const os::Descriptor& socket, Bytes bytes) {
    while (!bytes.empty()) {
        const ssize_t count = readable(socket) ? read(socket.get(), bytes.data(), bytes.size()) : 0;
        if (count <= 0)
            throw std::runtime_error("the other side is gone or silent");
        bytes = bytes.subspan(count);
    }
}

void Peer::send(const Frame& bytes) const {
    write_all(socket, bytes_of(be32(bytes.size())));
    write_all(socket, bytes);
}

Frame Peer::receive() const {
    be32 length{};
    read_all(socket, bytes_of(length));
    Frame bytes(length);
    read_all(socket, bytes);
    return bytes;
}

} // namespace nohca::test
