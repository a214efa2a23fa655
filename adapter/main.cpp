// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The `nohca` program's command line.
#include <CLI/CLI.hpp>

#include "serve.hpp"
#include "tool/commands.hpp"

namespace {

using namespace nohca;

constexpr int usage_error = 2;

constexpr const char* faults_help = R"(Faults:
  loss SHARE           lose that share of packets, such as 5%
  delay TIME           delay packets, such as by 10ms
  reorder SHARE        hold that share of packets back, while others pass
  duplicate SHARE      deliver that share of packets twice
  corrupt SHARE        flip a bit in that share of arriving packets
  rate RATE            limit each way, such as to 100Mbit
  partition [ADDRESS]  lose all packets from and to this peer (default: any)
  link-down            take the port down
  fail-request [N]     fail the Nth send request from now (default: 1)
  rnr [COUNT]          find no receive for that many messages (default: all)
  cq-overrun [N]       find the CQ full for the Nth completion (default: 1)
  mailbox-timeout [N]  fall silent at the Nth command about a PD, key or queue (default: 1)
  fatal [N]            fail the device at the Nth send request (default: at once)
Packets are RoCE packets, on their way in and on their way out.)";

constexpr const char* site_help =
    "Without --control, this is about the machine's own nohca devices.";

/// Each command runs as the callback of its part of the line, once all of that has been parsed.
class CommandLine : Pinned {
public:
    CommandLine() {
        program_.set_version_flag("--version", "nohca " NOHCA_VERSION);
        program_.require_subcommand(0, 1);
        program_.footer("Each command has a --help of its own. The exit status is 2 for wrong "
                        "arguments, and 1 for any other failure.");
        describe_serve();
        describe_views();
        describe_faults();
        describe_changes();
        describe_qemu_args();
    }

    void run(int argc, char** argv) {
        try {
            program_.parse(argc, argv);
        } catch (const CLI::Success& help) {
            program_.exit(help);
            return;
        } catch (const CLI::ParseError& error) {
            refuse(error.what());
        }
        if (!ran_)
            refuse("name a command");
    }

private:
    [[noreturn]] void refuse(const std::string& reason) const {
        std::string path = "nohca";
        for (const CLI::App* level = &program_; !level->get_subcommands().empty();) {
            level = level->get_subcommands().front();
            path += ' ' + level->get_name();
        }
        throw std::invalid_argument(reason + "; see " + path + " --help");
    }

    CLI::App& command(CLI::App& parent, const char* name, const char* help,
                      std::function<void()> action) {
        return *parent.add_subcommand(name, help)->callback([this, action = std::move(action)] {
            ran_ = true;
            action();
        });
    }

    CLI::App& group(const char* name, const char* help) {
        return *program_.add_subcommand(name, help)->require_subcommand(0, 1);
    }

    template <class T>
    static CLI::Option* option(CLI::App& command, const char* name, const char* type, T& value,
                               const char* help) {
        return command.add_option(name, value, help)->type_name(type);
    }

    /// Unlike CLI11's own optional, it keeps an empty text, so that it is refused as a value.
    static CLI::Option* option(CLI::App& command, const char* name, const char* type,
                               tool::Typed& value, const char* help) {
        const auto keep = [&value](const std::string& text) { value = text; };
        return command.add_option_function<std::string>(name, keep, help)->type_name(type);
    }

    CLI::Option* add_control(CLI::App& command) {
        return option(command, "-c,--control", "PATH", selection_.control,
                      "The control socket of a running nohca serve")
            ->envname("NOHCA_CONTROL");
    }

    void add_selection(CLI::App& command) {
        add_control(command);
        option(command, "-a,--adapter,-d,--device", "NAME", selection_.adapter,
               "Only this one: a device's name, or an adapter's socket, number or MAC");
        command.footer(site_help);
    }

    void describe_serve() {
        CLI::App& serve = command(program_, "serve", "Run adapters, and a switch between them",
                                  [this] { adapter::serve(adapter::interpret(serve_)); });
        const auto repeatable = [&](const char* name, const char* type, auto& values,
                                    const char* help) {
            option(serve, name, type, values, help)->allow_extra_args(false);
        };
        option(serve, "SOCKET", "", serve_.sockets, "Serve an adapter on this vfio-user socket");
        repeatable("--mac", "MAC", serve_.macs,
                   "The nth gives the nth adapter's address (default: from machine and socket)");
        repeatable("--listen", "ADDR", serve_.listen, "Accept any number of stream peers here");
        repeatable("--connect", "ADDR", serve_.connect,
                   "Connect to a stream peer, and again whenever it is lost");
        repeatable("--tap", "NAME", serve_.taps, "Join the switch to this tap device");
        option(serve, "--capture", "FILE", serve_.capture, "Write every frame to this pcap file");
        option(serve, "-c,--control", "PATH", serve_.control,
               "Take the other nohca commands on this private socket");
        option(serve, "--memory", "SIZE", serve_.memory,
               "The most that a guest can make its adapter allocate (default: 1G)");
        serve.add_flag("--hot-plug", serve_.hot_plug,
                       "Offer one MSI vector in place of MSI-X, so that QEMU can unplug adapters");
        serve.footer("ADDR is a unix socket's path or HOST:PORT, and speaks QEMU's -netdev stream "
                     "protocol.\nPrints a line that starts with 'ready' once every socket exists.");
    }

    void describe_views() {
        CLI::App& why =
            command(program_, "why", "Explain failed requests, refused verbs and dropped packets",
                    [this] { tool::why(selection_, why_); });
        add_selection(why);
        option(why, "--qp", "N", why_.qp, "Only those of this QP");
        option(why, "--pid", "N", why_.pid, "Only those of this process");
        option(why, "-n,--last", "N", why_.last, "Only the latest N");
        why.add_flag("-f,--follow", why_.follow, "Go on printing new ones");
        why.add_flag("--json", why_.json, "Print a JSON object on a line for each");

        CLI::App& status = command(program_, "status", "Show adapters, counters, faults and QPs",
                                   [this] { tool::status(selection_, json_); });
        add_selection(status);
        status.add_flag("--json", json_, "Print JSON");

        CLI::App& top = command(program_, "top", "Show rates, retransmissions and stalls, live",
                                [this] { tool::top(selection_, interval_, count_); });
        add_selection(top);
        option(top, "-i,--interval", "TIME", interval_, "Between two frames (default: 1s)");
        option(top, "-n,--count", "N", count_, "End after N frames (default: at Ctrl-C)");
    }

    void describe_faults() {
        CLI::App& fault = group("fault", "Set, list and clear faults");
        fault.footer(faults_help);

        CLI::App& set = command(fault, "set", "Make adapters commit a fault, until it is cleared",
                                [this] { tool::set_fault(selection_, fault_); });
        option(set, "FAULT", "", fault_.kind, "One of those below")->required();
        option(set, "VALUE", "", fault_.value, "What that fault takes");
        add_selection(set);
        option(set, "--qp", "N", fault_.qp, "Aim it at this QP (default: at all)");
        option(set, "--seed", "N", fault_.seed, "Chooses the packets of a share (default: 1)");
        option(set, "--odds", "SHARE", fault_.odds, "For delay: of which share (default: 100%)");
        option(set, "--hold", "TIME", fault_.hold, "For reorder: how long (default: 1ms)");
        option(set, "--status", "STATUS", fault_.status,
               "For fail-request: such as REM_ACCESS_ERR or 10 (default: GENERAL_ERR)");
        set.footer(std::string(faults_help) + '\n' + site_help);

        CLI::App& list = command(fault, "list", "List the faults, and how often each has struck",
                                 [this] { tool::list_faults(selection_, json_); });
        add_selection(list);
        list.add_flag("--json", json_, "Print JSON");

        CLI::App& clear = command(fault, "clear", "Clear one fault, or all",
                                  [this] { tool::clear_faults(selection_, id_); });
        option(clear, "ID", "", id_, "As set and list print it (default: all)");
        add_selection(clear);
    }

    void describe_changes() {
        CLI::App& capture = group("capture", "Start and stop a server's capture");
        CLI::App& start = command(capture, "start", "Write every frame to a pcap file",
                                  [this] { tool::start_capture(*selection_.control, path_); });
        option(start, "FILE", "", path_, "It is created, or emptied")->required();
        CLI::App& stop = command(capture, "stop", "End the capture, and close its file",
                                 [this] { tool::stop_capture(*selection_.control); });

        CLI::App& add = command(program_, "add", "Add an adapter to a server",
                                [this] { tool::add_adapter(*selection_.control, path_, mac_); });
        option(add, "SOCKET", "", path_, "The vfio-user socket to create")->required();
        option(add, "--mac", "MAC", mac_, "Its address (default: from machine and socket)");

        CLI::App& remove = command(program_, "remove", "Remove an adapter from a server",
                                   [this] { tool::remove_adapter(selection_, force_); });
        option(remove, "ADAPTER", "", selection_.adapter, "Its socket, number or MAC")->required();
        remove.add_flag("--force", force_, "Even if it has a guest, whose device then fails");

        for (CLI::App* each : {&start, &stop, &add, &remove})
            add_control(*each)->required();
    }

    void describe_qemu_args() {
        CLI::App& print =
            command(program_, "qemu-args", "Print what a QEMU command line or libvirt domain needs",
                    [this] { tool::qemu_args(sockets_, memory_, libvirt_); });
        option(print, "SOCKET", "", sockets_, "The socket of each of the guest's adapters")
            ->required();
        option(print, "-m,--memory", "SIZE", memory_, "The guest's RAM (default: 2G)")
            ->excludes(print.add_flag("--libvirt", libvirt_, "Print XML for a libvirt domain"));
    }

    CLI::App program_{"An RDMA adapter made of software", "nohca"};
    bool ran_ = false;

    adapter::ServeArguments serve_;
    tool::Selection selection_;
    tool::WhyArguments why_;
    tool::FaultArguments fault_;
    tool::Typed id_, interval_, count_, mac_, memory_;
    std::string path_;
    std::vector<std::string> sockets_;
    bool json_ = false;
    bool force_ = false;
    bool libvirt_ = false;
};

int complain(const std::exception& error, int status) {
    std::fprintf(stderr, "nohca: %s\n", error.what());
    return status;
}

} // namespace

int main(int argc, char** argv) {
    try {
        CommandLine().run(argc, argv);
        if (std::fflush(stdout) != 0)
            os::throw_errno("cannot write the output");
        return EXIT_SUCCESS;
    } catch (const std::invalid_argument& error) {
        return complain(error, usage_error);
    } catch (const std::exception& error) {
        return complain(error, EXIT_FAILURE);
    }
}
