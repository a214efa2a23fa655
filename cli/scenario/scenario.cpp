// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reading a scenario's lines:
//
//     seed N
//     at TIME[..TIME] [rail N] [of] [guest N] [adapter NAME] ACTION [for TIME] [every TIME N times]
#include "scenario.hpp"

#include <deque>
#include <sstream>

#include <fcntl.h>
#include <fmt/ranges.h>

#include "adapter/os/file.hpp"
#include "adapter/values.hpp"
#include "cli/fault_text.hpp"

namespace nohca::cli {
namespace {

constexpr size_t most_bytes = 1 << 20;
constexpr size_t most_events = 100'000;
constexpr u64 day = 86'400 * values::second;

class Words {
public:
    explicit Words(const std::string& line) {
        std::istringstream text(line.substr(0, line.find('#')));
        for (std::string word; text >> word;)
            rest_.push_back(word);
    }

    bool empty() const { return rest_.empty(); }
    bool next_is(std::initializer_list<std::string_view> choices) const {
        return !empty() && std::ranges::count(choices, values::folded(rest_.front())) != 0;
    }
    /// Takes the next word if it is one of those.
    bool skip(std::initializer_list<std::string_view> choices) {
        const bool fits = next_is(choices);
        if (fits)
            rest_.pop_front();
        return fits;
    }

    std::string take(const std::string& wanted) {
        if (empty())
            throw std::invalid_argument("the line ends before " + wanted);
        std::string word = std::move(rest_.front());
        rest_.pop_front();
        return word;
    }

    /// A unit may stand apart from its number.
    std::string take_quantity(const std::string& wanted) {
        std::string text = take(wanted);
        if (std::isdigit(u8(text.back())) &&
            next_is({"ns", "us", "µs", "ms", "s", "m", "min", "h", "%", "kbit", "mbit", "gbit",
                     "kb/s", "mb/s", "gb/s", "kbit/s", "mbit/s", "gbit/s"}))
            text += take("");
        return text;
    }

    u32 take_number(const std::string& what, u32 least, u32 most) {
        return static_cast<u32>(values::parse_number(what, take("its number"), least, most));
    }

private:
    std::deque<std::string> rest_;
};

u64 parse_time(const std::string& what, const std::string& text) {
    const bool is_zero = what == "at" && (text == "0" || text == "0s" || text == "0ms");
    return is_zero ? 0 : values::parse_time(what, text, day);
}

/// A range gives a time within it, in whole milliseconds from its start.
u64 take_time(Words& words, const std::string& what, SplitMix& random) {
    const std::string text = words.take_quantity("the time for '" + what + '\'');
    const size_t dots = text.find("..");
    const u64 first = parse_time(what, text.substr(0, dots));
    if (dots == std::string::npos)
        return first;
    const u64 last = parse_time(what, text.substr(dots + 2));
    if (last < first)
        throw std::invalid_argument(fmt::format("{}: '{}' ends before it begins", what, text));
    constexpr u64 step = values::second / 1000;
    return first + random.next() % ((last - first) / step + 1) * step;
}

void take_target(Words& words, Event& event) {
    const auto set = [](auto& place, const auto& value, const char* what) {
        if (std::exchange(place, value))
            throw std::invalid_argument(fmt::format("a line can name only one {}", what));
    };
    for (;;) {
        if (words.skip({"rail"}))
            set(event.rail, words.take_number("rail", 0, 511), "rail");
        else if (words.skip({"guest"}))
            set(event.guest, words.take_number("guest", 1, 254), "guest");
        else if (words.skip({"adapter", "device"}))
            set(event.adapter, words.take("the adapter's name"), "adapter");
        else if (!words.skip({"of"}))
            break;
    }
    if (event.rail && event.adapter)
        throw std::invalid_argument("name a rail or an adapter, not both");
}

void take_action(Words& words, Event& event, u64 seed) {
    if (words.skip({"crash", "crashes"})) {
        if (!event.guest || event.rail || event.adapter)
            throw std::invalid_argument("only a whole guest can crash, as in 'guest 2 crashes'");
        return;
    }
    if (words.skip({"goes"}) && !words.next_is({"down"}))
        throw std::invalid_argument("'goes' must be followed by 'down'");
    std::vector<std::string> fault{words.skip({"down"}) ? "link-down" : words.take("its fault")};
    while (!words.empty() && !words.next_is({"for", "every"}))
        fault.push_back(words.take_quantity(""));
    event.fault = parse_fault_line(fmt::format("{}", fmt::join(fault, " ")), seed);
}

void read_events(Words& words, u32 line, SplitMix& random, std::vector<Event>& events) {
    Event event{.line = line, .at = take_time(words, "at", random)};
    take_target(words, event);
    take_action(words, event, static_cast<u32>(random.next()));
    if (words.skip({"for"}))
        event.until = event.at + take_time(words, "for", random);
    u64 period = 0;
    u32 count = 1;
    if (words.skip({"every"})) {
        period = take_time(words, "every", random);
        count = words.empty() ? 0 : words.take_number("times", 1, most_events);
        if (!words.skip({"times"}))
            throw std::invalid_argument("'every' needs a count, as in 'every 1s 5 times'");
        if (!event.until || *event.until - event.at >= period)
            throw std::invalid_argument("'every' needs a shorter 'for' before it");
    }
    if (!words.empty())
        throw std::invalid_argument(fmt::format("'{}' is too much", words.take("")));
    if (events.size() + count > most_events)
        throw std::invalid_argument(fmt::format("there can be at most {} events", most_events));
    for (u32 made = 0; made < count; ++made) {
        events.push_back(event);
        event.at += period;
        event.until = event.until.value_or(0) + period;
    }
}

} // namespace

void Scenario::refuse(u32 line, const std::string& complaint) const {
    throw std::invalid_argument(fmt::format("{}:{}: {}", file, line, complaint));
}

std::vector<Scenario::Step> Scenario::steps() const {
    std::vector<Step> all;
    for (size_t index = 0; index < events.size(); ++index) {
        all.push_back({events[index].at, index, true});
        if (const std::optional<u64> until = events[index].until)
            all.push_back({*until, index, false});
    }
    std::ranges::sort(
        all, {}, [](const Step& step) { return std::tuple(step.at, step.begins, step.event); });
    return all;
}

Scenario read_scenario(const std::string& file) {
    const os::Descriptor opened(
        os::check(open(file.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + file));
    std::string text = os::read_to_end(opened, file, most_bytes);
    if (text.contains('\0'))
        throw std::invalid_argument(file + " is not text in UTF-8; it may be in UTF-16");
    if (!text.contains('\n'))
        std::ranges::replace(text, '\r', '\n');
    std::istringstream lines(text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0));

    Scenario scenario{file};
    SplitMix random{1};
    u32 number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
        try {
            if (Words words(line); words.skip({"at"})) {
                read_events(words, number, random, scenario.events);
            } else if (words.skip({"seed"})) {
                random = {values::parse_number("seed", words.take("the seed"), 0)};
                if (!scenario.events.empty() || !words.empty())
                    throw std::invalid_argument("the seed stands alone, before the first event");
            } else if (!words.empty()) {
                throw std::invalid_argument(
                    fmt::format("a line begins with 'at' or 'seed', not '{}'", words.take("")));
            }
        } catch (const std::invalid_argument& mistake) {
            scenario.refuse(number, mistake.what());
        }
    }
    return scenario;
}

} // namespace nohca::cli
