// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// `nohca report`: recording a run, or making the page of a recording.
#include <filesystem>
#include <fstream>

#include <fmt/format.h>

#include "adapter/os/descriptor.hpp"
#include "adapter/values.hpp"
#include "cli/commands.hpp"
#include "recorder.hpp"

namespace nohca::cli {
namespace {

struct ReportArguments {
    Selection selection;
    Typed page;
    Typed duration;
    Typed interval;
    Typed recording;
    bool json = false;
};

History read_recording(const std::string& file) {
    std::ifstream lines(file);
    if (!lines)
        os::throw_errno("cannot read " + file);
    History history;
    size_t number = 1;
    try {
        for (std::string line; std::getline(lines, line); ++number)
            history.add(line);
    } catch (const std::invalid_argument& mistake) {
        throw std::invalid_argument(fmt::format("{}:{}: {}", file, number, mistake.what()));
    }
    return history;
}

void report(const ReportArguments& typed) {
    using values::second;
    const std::string page = typed.page.value_or("nohca-report.html");
    if (typed.recording) {
        if (std::error_code absent; std::filesystem::equivalent(*typed.recording, page, absent))
            throw std::invalid_argument("the page would overwrite the recording");
        return write_page(read_recording(*typed.recording), page);
    }
    const u64 interval =
        typed.interval ? values::parse_time("--interval", *typed.interval, 60 * second, second)
                       : Recorder::default_interval;
    const u64 limit =
        typed.duration ? values::parse_time("--duration", *typed.duration, 86'400 * second, second)
                       : Companion::done;
    Recorder recorder(typed.selection, typed.json ? Typed() : page, interval);
    if (!typed.json && !typed.duration)
        fmt::print(stderr, "nohca: recording for {}; Ctrl-C ends it\n", page);
    run_alone(recorder, limit);
}

} // namespace

void describe_report(Command program) {
    Command command = program.add("report", "Write an HTML page of throughput, faults and errors");
    ReportArguments& typed = command.runs(report);
    const Option page = command.option("FILE", "", typed.page, "(default: nohca-report.html)");
    const Option duration =
        command.option("--duration", "TIME", typed.duration, "How long (default: until Ctrl-C)");
    const Option interval =
        command.option("-i,--interval", "TIME", typed.interval, "Between samples (default: 200ms)");
    const Option json =
        command.flag("--json", typed.json, "Print the samples, and write no page").excludes(page);
    command.option("--from", "FILE", typed.recording, "Make the page of such samples")
        .excludes(duration)
        .excludes(interval)
        .excludes(json);
    typed.selection.describe(command);
}

} // namespace nohca::cli
