// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reads a server's options from a TOML file.
#include "config_file.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <functional>

#include <fcntl.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include "adapter/os/file.hpp"
#include "adapter/values.hpp"

namespace nohca::cli {
namespace {

using namespace adapter;
using Keys = std::vector<std::string_view>;

constexpr size_t most_bytes = 1 << 20;

std::string located(const toml::source_region& source, std::string_view complaint) {
    return fmt::format("{}:{}: {}", *source.path, source.begin.line, complaint);
}

[[noreturn]] void refuse(const toml::source_region& source, std::string_view complaint) {
    throw std::invalid_argument(located(source, complaint));
}

/// A key with its value.
struct Setting {
    [[noreturn]] void must_be(const std::string& wanted) const {
        refuse(node->source(), key + " must be " + wanted);
    }

    bool truth() const {
        if (!node->is_boolean())
            must_be("true or false, without quotes");
        return node->as_boolean()->get();
    }

    std::string text() const {
        if (!node->is_string())
            must_be("a text in quotes");
        const std::string& value = node->as_string()->get();
        if (value.empty() || std::ranges::any_of(value, [](u8 each) { return each < ' '; }))
            must_be("a text that is not empty, and has no control characters");
        return value;
    }

    /// A number gives its digits as they were typed, so that 660 and 0o660 are the same mode.
    std::string text_or_digits() const {
        const toml::value<int64_t>* number = node->as_integer();
        if (!number)
            return text();
        return number->flags() == toml::value_flags::format_as_octal
                   ? fmt::format("{:o}", number->get())
                   : std::to_string(number->get());
    }

    /// Calls `step`, and blames this line for what it throws.
    template <class Step>
    auto blame(const Step& step) const {
        try {
            return step();
        } catch (const std::invalid_argument& mistake) {
            refuse(node->source(), mistake.what());
        } catch (const std::runtime_error& failure) {
            throw std::runtime_error(located(node->source(), failure.what()));
        }
    }

    /// A relative one starts at the file's directory, wherever the server is started.
    std::string path() const {
        return os::absolute(std::filesystem::path(*node->source().path).parent_path() / text());
    }

    std::string address() const {
        return blame(std::bind_front(os::Address::is_path, text())) ? path() : text();
    }

    mode_t mode() const {
        const std::string digits = text_or_digits();
        const char* end = digits.data() + digits.size();
        mode_t value = ~mode_t{0};
        if (std::from_chars(digits.data(), end, value, 8).ptr != end || value > 0777)
            must_be("octal permissions, such as \"0660\"");
        return value;
    }

    std::string key;
    const toml::node* node;
};

/// A table that has only known keys.
class Section {
public:
    Section(const toml::table& table, std::string title, const Keys& known)
        : source_(table.source()), title_(std::move(title)) {
        for (const auto& [typed, node] : table) {
            const std::string key = values::folded(std::string(typed.str()));
            if (std::ranges::find(known, key) == known.end())
                refuse(typed.source(), fmt::format("{} has no key '{}'; there are: {}", title_,
                                                   typed.str(), fmt::join(known, ", ")));
            if (!settings_.emplace(key, Setting{key, &node}).second)
                refuse(typed.source(), key + " is given twice");
        }
    }

    const Setting* find(const std::string& key) const {
        const auto found = settings_.find(key);
        return found == settings_.end() ? nullptr : &found->second;
    }

    /// The one of these keys that the table has.
    const Setting& one_of(const Keys& keys) const {
        const Setting* chosen = nullptr;
        for (const std::string_view key : keys) {
            const Setting* setting = find(std::string(key));
            if (setting && chosen)
                refuse(setting->node->source(),
                       fmt::format("{} and {} each need a table of their own", chosen->key, key));
            chosen = setting ? setting : chosen;
        }
        if (!chosen)
            refuse(source_, fmt::format("{} needs the key {}", title_, fmt::join(keys, " or ")));
        return *chosen;
    }

    /// Those under `key`, whether they are written as [key] or as [[key]].
    std::vector<Section> sections(const std::string& key, const std::string& title,
                                  const Keys& known) const {
        const Setting* setting = find(key);
        if (!setting)
            return {};
        if (const toml::table* table = setting->node->as_table())
            return {Section(*table, title, known)};
        if (!setting->node->is_array_of_tables())
            setting->must_be("a table: write " + title + " on a line, and its keys below");
        std::vector<Section> all;
        for (const toml::node& each : *setting->node->as_array())
            all.emplace_back(*each.as_table(), title, known);
        return all;
    }

private:
    toml::source_region source_;
    std::string title_;
    std::map<std::string, Setting> settings_;
};

void read_ownership(const Section& section, const std::string& socket, OptionsBuilder& builder) {
    const Setting* owner = section.find("owner");
    const Setting* group = section.find("group");
    const Setting* mode = section.find("mode");
    if (!owner && !group && !mode)
        return;

    os::Ownership ownership{.mode = group ? 0660U : 0600U};
    if (mode)
        ownership.mode = mode->mode();
    if (owner)
        ownership.owner = owner->blame(std::bind_front(os::find_user, owner->text_or_digits()));
    if (group)
        ownership.group = group->blame(std::bind_front(os::find_group, group->text_or_digits()));
    builder.set_ownership(socket, ownership);
}

void read_adapter(const Section& section, OptionsBuilder& builder) {
    const Setting& socket = section.one_of({"socket"});
    const std::string path = socket.path();
    socket.blame([&] { builder.add_adapter(path); });
    if (const Setting* mac = section.find("mac"))
        mac->blame(
            [&, text = mac->text()] { builder.set_last_mac(values::parse_mac("mac", text)); });
    read_ownership(section, path, builder);
}

void read_uplink(const Section& section, OptionsBuilder& builder) {
    const Setting& way = section.one_of({"listen", "connect", "tap"});
    const std::string target = way.key == "tap" ? way.text() : way.address();
    way.blame([&] {
        if (way.key == "listen")
            builder.add_listen(target);
        else if (way.key == "connect")
            builder.add_connect(target);
        else
            builder.add_tap(target);
    });
    if (way.key == "listen" && os::Address::is_path(target))
        return read_ownership(section, target, builder);
    for (const char* key : {"owner", "group", "mode"}) {
        if (const Setting* setting = section.find(key))
            refuse(setting->node->source(), setting->key + " is only for listening at a path");
    }
}

void read_control(const Section& section, OptionsBuilder& builder) {
    const Setting& socket = section.one_of({"socket"});
    const std::string path = socket.path();
    if (builder.options().control)
        refuse(socket.node->source(), "a server has one control socket");
    socket.blame([&] { builder.set_control(path); });
    read_ownership(section, path, builder);
}

toml::table parse(const std::string& path) {
    const os::Descriptor file(
        os::check(open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + path));
    const std::string text = os::read_to_end(file, path, most_bytes);
    try {
        return toml::parse(std::string_view(text), std::string_view(path));
    } catch (const toml::parse_error& error) {
        throw std::invalid_argument(fmt::format("{}:{}: this is not TOML in UTF-8: {}", path,
                                                error.source().begin.line, error.description()));
    }
}

} // namespace

ServeOptions read_config_file(const std::string& path) {
    const toml::table table = parse(path);
    const Section top(table, "the file",
                      {"adapter", "uplink", "control", "capture", "memory", "threads", "hot-plug"});
    OptionsBuilder builder;
    if (const Setting* hot_plug = top.find("hot-plug"))
        builder.set_hot_plug(hot_plug->truth());
    if (const Setting* memory = top.find("memory"))
        memory->blame([&, size = memory->text_or_digits()] { builder.set_memory("memory", size); });
    if (const Setting* threads = top.find("threads"))
        threads->blame(
            [&, count = threads->text_or_digits()] { builder.set_threads("threads", count); });
    if (const Setting* capture = top.find("capture"))
        capture->blame([&, file = capture->path()] {
            if (file == os::absolute(path))
                throw std::invalid_argument("a capture would overwrite this file");
            builder.set_capture(file);
        });

    for (const Section& section :
         top.sections("adapter", "[[adapter]]", {"socket", "mac", "owner", "group", "mode"}))
        read_adapter(section, builder);
    for (const Section& section : top.sections(
             "uplink", "[[uplink]]", {"listen", "connect", "tap", "owner", "group", "mode"}))
        read_uplink(section, builder);
    for (const Section& section :
         top.sections("control", "[control]", {"socket", "owner", "group", "mode"}))
        read_control(section, builder);

    if (builder.has_nothing_to_serve())
        throw std::invalid_argument(
            path + " has nothing to serve: add an [[adapter]], an [[uplink]] or [control]");
    return builder.options();
}

} // namespace nohca::cli
