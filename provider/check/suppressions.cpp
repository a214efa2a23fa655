// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reading suppressions, and matching them.
#include "suppressions.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>

#include <fnmatch.h>

namespace nohca::provider::check {
namespace {

/// Documentation/checker.md says why each is there.
constexpr auto idioms = std::to_array<std::pair<Rule, const char*>>({
    {Rule::buffer_reused, "ib_*_bw"},
    {Rule::buffer_reused, "ib_*_lat"},
    {Rule::buffer_reused, "ibv_*_pingpong"},
    {Rule::buffer_reused, "fi_pingpong"},
    {Rule::buffer_reused, "mckey"},
    {Rule::buffer_reused, "ucmatose"},
    {Rule::buffer_reused, "udaddy"},
    {Rule::buffer_changed, "rping"},
    {Rule::buffer_changed, "ucx_perftest"},
    {Rule::early_teardown, "ib_*_bw"},
    {Rule::early_teardown, "ib_*_lat"},
    {Rule::early_teardown, "ibv_*srq_pingpong"},
    {Rule::early_teardown, "libuct_ib.so*"},
    {Rule::lost_wakeup, "libuct_ib.so*"},
    {Rule::leak, "cmtime"},
    {Rule::leak, "ib_*_bw"},
    {Rule::leak, "ib_*_lat"},
    {Rule::leak, "rdma_xclient"},
    {Rule::leak, "rdma_xserver"},
    {Rule::leak, "riostream"},
    {Rule::leak, "rstream"},
});

constexpr size_t longest_line = 4096;

char* trimmed(char* text) {
    while (std::isspace(static_cast<unsigned char>(*text)))
        ++text;
    for (char* end = text + std::strlen(text);
         end != text && std::isspace(static_cast<unsigned char>(end[-1]));)
        *--end = '\0';
    return text;
}

/// A name also goes by its start, up to a C++ function's parameters or a source file's line.
bool goes_by(const char* name, const char* pattern) {
    if (*name == '\0')
        return false;
    if (fnmatch(pattern, name, 0) == 0)
        return true;
    const char* colon = std::strrchr(name, ':');
    const size_t length = colon && std::isdigit(static_cast<unsigned char>(colon[1]))
                              ? static_cast<size_t>(colon - name)
                              : std::strcspn(name, "(");
    char* start = surely(strndup(name, length));
    const bool matches = fnmatch(pattern, start, 0) == 0;
    std::free(start);
    return matches;
}

bool matches(const Frame& frame, const char* pattern) {
    return std::ranges::any_of(std::array<const char*, 5>{frame.function, frame.source,
                                                          basename(frame.source), frame.module,
                                                          basename(frame.module)},
                               [&](const char* name) { return goes_by(name, pattern); });
}

} // namespace

const char* Suppressions::add_line(char* line, size_t length) {
    if (std::strlen(line) != length)
        return "it has a zero byte; save the file as UTF-8";
    if (length >= longest_line)
        return "it has more than 4095 bytes";
    constexpr const char* byte_order_mark = "\xef\xbb\xbf";
    if (std::strncmp(line, byte_order_mark, 3) == 0)
        line += 3;
    line[std::strcspn(line, "#")] = '\0';
    line = trimmed(line);
    if (*line == '\0')
        return nullptr;
    char* colon = std::strchr(line, ':');
    if (!colon || *trimmed(colon + 1) == '\0')
        return "it is not RULE:PATTERN, such as leak:open_queues";
    *colon = '\0';
    std::ranges::replace(line, colon, '_', '-');
    const char* name = trimmed(line);
    const auto* const rule = std::ranges::find_if(
        rules, [&](const RuleText& each) { return strcasecmp(each.name, name) == 0; });
    if (rule == rules.end() && std::strcmp(name, "*") != 0)
        return "it starts with neither * nor the name of a rule, as a finding gives it";
    all_.push_back(*new Suppression(
        rule == rules.end() ? std::nullopt : std::optional(static_cast<Rule>(rule - rules.begin())),
        surely(strdup(trimmed(colon + 1)))));
    return nullptr;
}

Result<> Suppressions::read(const char* path) {
    FILE* file = std::fopen(path, "re");
    const char* problem = nullptr;
    u32 number = 0;
    // A line ends in LF, CR LF or CR.
    std::array<char, longest_line + 1> line{};
    for (int last = 0; file && last != EOF && !problem;) {
        const bool after_return = last == '\r';
        size_t length = 0;
        while ((last = std::getc(file)) != EOF && last != '\n' && last != '\r' &&
               length < longest_line)
            line[length++] = static_cast<char>(last);
        line[length] = '\0';
        number += after_return && last == '\n' && length == 0 ? 0 : 1;
        problem = add_line(line.data(), length);
    }
    const bool is_unread = !file || std::ferror(file);
    if (is_unread)
        std::fprintf(stderr, "nohca: cannot read the suppressions in %s: %s\n", path,
                     std::strerror(errno));
    else if (problem)
        std::fprintf(stderr, "nohca: %s, line %u: %s\n", path, number, problem);
    if (file)
        std::fclose(file);
    if (is_unread || problem)
        return fail(Errno::invalid);
    return {};
}

void Suppressions::add_idioms() {
    for (const auto& [rule, pattern] : idioms)
        all_.push_back(*new Suppression(rule, pattern));
}

bool Suppressions::cover(Rule rule, const Stack& stack, Symbols& symbols, Symbols::Detail detail) {
    bool covered = false;
    symbols.for_each(stack, detail, [&](const Frame& frame) {
        for (const Suppression& each : all_)
            covered = covered || (each.rule.value_or(rule) == rule && matches(frame, each.pattern));
    });
    return covered;
}

} // namespace nohca::provider::check
