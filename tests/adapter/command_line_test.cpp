// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Starting and stopping the program, with right and wrong arguments.
#include <csignal>
#include <fstream>

#include <gtest/gtest.h>

#include "client.hpp"

namespace nohca::test {
namespace {

namespace fs = std::filesystem;

void expect_refusal(const std::vector<std::string>& arguments, int status,
                    const std::string& text) {
    Program program(arguments);
    ASSERT_FALSE(program.ready()) << text;
    EXPECT_EQ(program.finish(), status) << text;
    EXPECT_TRUE(program.errors().contains(text)) << program.errors();
    EXPECT_EQ(std::ranges::count(program.errors(), '\n'), 1) << program.errors();
}

TEST(CommandLine, WrongArgumentsGetOneLineAndStatus2) {
    const Directory directory;
    const std::string a = directory / "a";
    const std::string b = directory / "b";
    const std::string good = "02:00:00:00:00:0a";
    expect_refusal({}, 2, "name a command");
    expect_refusal({"sevre"}, 2, "sevre");
    expect_refusal({"serve"}, 2, "nothing to serve");
    expect_refusal({"serve", a, "--colour"}, 2, "--colour");
    expect_refusal({"serve", a, "--mac"}, 2, "--mac");
    for (const char* bad : {"02:00:00:00:00", "02:00:00:00:00:0g", "02:00-00:00:00:01", ""})
        expect_refusal({"serve", a, "--mac", bad}, 2, "write it as");
    expect_refusal({"serve", a, "--mac", "01:00:00:00:00:01"}, 2, "multicast");
    expect_refusal({"serve", a, "--mac", good, "--mac", good}, 2, "more --mac");
    expect_refusal({"serve", a, b, "--mac", good, "--mac", "02-00-00-00-00-0A"}, 2, "twice");
    expect_refusal({"serve", a, directory / "./a"}, 2, "twice");
    expect_refusal({"serve", "--listen", a, "--connect", a}, 2, "twice");
    expect_refusal({"serve", directory / std::string(120, 'x')}, 2, "107 bytes");
    expect_refusal({"serve", "--listen", "127.0.0.1:99999"}, 2, "HOST:PORT");
    expect_refusal({"serve", "--tap", "a-name-that-is-too-long"}, 2, "15 bytes");
    EXPECT_FALSE(fs::exists(a));
}

TEST(CommandLine, WrongValuesAreFoundBeforeAnyAdapterIs) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"serve a --memory 1M", "32M or more"},
        {"serve a --control a", "twice"},
        {"serve a --memory 16777216", "32M or more"},
        {"serve a --capture a", "twice"},
        {"serve --listen 4792", "a port without a host"},
        {"serve --listen 127.0.0.1", "a host without a port"},
        {"serve --connect LocalHost", "a host without a port"},
        {"serve --connect 2001:db8::1:2", "a host without a port"},
        {"serve --connect tcp://192.0.2.1:1", "has a prefix"},
        {"serve --connect unix:/tmp/hub", "has a prefix"},
        {"serve 127.0.0.1:4792", "only a unix socket"},
        {"serve --control 4792", "only a unix socket"},
        {"serve --tap tap%d", "and no %"},
        {"add 4792 -c c", "only a unix socket"},
        {"fault set loss 1", "1% or 100%"},
        {"why --since yesterday", "a time"},
        {"why --check --follow", "excludes"},
        {"why --qp 0", "from 1 to"},
        {"why --last many", "whole number"},
        {"why status", "status"},
        {"status --xml", "see nohca status --help"},
        {"top --interval 0", "a time"},
        {"top --count -1", "whole number"},
        {"fault", "name a command; see nohca fault --help"},
        {"fault set", "FAULT is required"},
        {"fault set lose", "there are: loss, delay"},
        {"fault set loss", "needs a value"},
        {"fault set loss 5", "such as 5%"},
        {"fault set loss 0%", "such as 5%"},
        {"fault set loss nan", "such as 5%"},
        {"fault set loss 5% --status 10", "loss takes no --status"},
        {"fault set delay 10", "such as 250us"},
        {"fault set delay 61s", "up to 60s"},
        {"fault set rate 999", "1kbit or more"},
        {"fault set partition guest2", "IPv4 or IPv6"},
        {"fault set link-down --qp 5", "takes no --qp"},
        {"fault set fail-request 0", "1 or more"},
        {"fault set fail-request --status success", "ibv_wc_status"},
        {"fault clear first", "whole number"},
        {"capture stop", "--control is required"},
        {"add a -c c --mac 1", "write it as"},
        {"remove -c c", "ADAPTER is required"},
        {"qemu-args", "SOCKET is required"},
        {"qemu-args a --memory much", "such as 2G"},
        {"qemu-args a --memory 1G --libvirt", "excludes"},
        {"serve a --threads many", "--threads"},
        {"serve a --config b", "excludes"},
        {"serve --config b --hot-plug", "excludes"},
        {"replug a", "--qmp or --domain"},
        {"replug a --qmp b --domain c", "excludes"},
        {"replug a --qmp b --timeout soon", "a time"},
        {"doctor modules", "there are: module, device"},
    };
    for (const auto& [line, text] : cases)
        expect_refusal(words_of(line), 2, text);
}

TEST(CommandLine, EveryCommandHasHelp) {
    for (const std::string line :
         {"serve", "why", "status", "top", "fault", "fault set", "fault list", "fault clear",
          "capture", "capture start", "capture stop", "add", "remove", "qemu-args", "replug",
          "doctor"}) {
        Program program(words_of(line + " --help"));
        EXPECT_TRUE(program.output().contains("Usage: nohca " + line)) << line;
        EXPECT_EQ(program.finish(), 0);
    }
}

TEST(CommandLine, AFailedStartLeavesNothingAndLosesNothing) {
    const Directory directory;
    std::ofstream(directory / "file") << "precious";
    expect_refusal({"serve", directory / "a", directory / "file"}, 1, "not a socket");
    expect_refusal({"serve", directory / "a", directory / "none/b"}, 1, "No such file");
    expect_refusal({"serve", directory / "a", "--capture", directory / "none/c"}, 1,
                   "cannot capture");
    EXPECT_EQ(fs::file_size(directory / "file"), 8U);
    EXPECT_FALSE(fs::exists(directory / "a"));
}

TEST(CommandLine, SocketsArePrivateAndGoWithTheServer) {
    const Directory directory;
    for (const int signal : {SIGTERM, SIGINT}) {
        Program server({"serve", "--listen", directory / "hub", directory / "a, b", "--control",
                        directory / "control"});
        ASSERT_TRUE(server.ready()) << server.errors();
        for (const char* name : {"hub", "a, b", "control"})
            EXPECT_EQ(fs::status(directory / name).permissions(), fs::perms{0600});
        Client client(directory / "a, b");
        EXPECT_EQ(server.finish(signal), 0);
        EXPECT_TRUE(fs::is_empty(directory / ""));
    }
}

TEST(CommandLine, ASocketInUseIsRefusedAndAStaleOneReplaced) {
    const Directory directory;
    Program first({"serve", directory / "a"});
    expect_refusal({"serve", directory / "a"}, 1, "in use: stop the program");
    Client{directory / "a"}.bring_up();

    first.finish(SIGKILL);
    const Program second({"serve", directory / "a"});
    ASSERT_TRUE(second.ready());
    Client{directory / "a"}.bring_up();
}

TEST(CommandLine, DefaultAddressesAreLocalAndStable) {
    const Directory directory;
    const auto address_of = [&](const char* name) {
        const Program server({"serve", directory / name});
        Client client(directory / name);
        client.bring_up();
        return client.query().mac;
    };
    const hw::Mac first = address_of("a");
    EXPECT_EQ(first[0] & 3, 2);
    EXPECT_EQ(address_of("./a"), first);
    EXPECT_NE(address_of("b"), first);
}

} // namespace
} // namespace nohca::test
