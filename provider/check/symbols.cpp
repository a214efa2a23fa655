// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Asking the dynamic linker and addr2line.
#include "symbols.hpp"

#include <cstring>

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace nohca::provider::check {
namespace {

const char* program_path() {
    static constinit const char* path = nullptr;
    if (!path)
        path = realpath("/proc/self/exe", nullptr);
    return path ? path : program_invocation_name;
}

/// Null if it cannot be started. It gets no environment, so that nothing is preloaded or
/// downloaded.
FILE* output_of(const char* const* words, pid_t& child) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
        return nullptr;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char* none = nullptr;
    const int error =
        posix_spawnp(&child, words[0], &actions, nullptr, const_cast<char* const*>(words), &none);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error == 0)
        return surely(fdopen(ends[0], "r"));
    close(ends[0]);
    return nullptr;
}

/// The caller keeps it. Null at the end.
char* next_line(FILE* file) {
    char* line = nullptr;
    size_t size = 0;
    if (getline(&line, &size, file) < 0) {
        std::free(line);
        return nullptr;
    }
    line[std::strcspn(line, "\n")] = '\0';
    if (char* remark = std::strstr(line, " (discriminator"))
        *remark = '\0';
    return line;
}

/// Without one, addr2line gives the nearest function that is exported, however far off that is.
bool has_symbol_table(const char* module) {
    const int file = open(module, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) header{};
    ElfW(Shdr) section{};
    bool is_read = pread(file, &header, sizeof(header), 0) == sizeof(header);
    for (u32 index = 0; is_read && index < header.e_shnum && section.sh_type != SHT_SYMTAB; ++index)
        is_read =
            pread(file, &section, sizeof(section),
                  static_cast<off_t>(header.e_shoff + index * sizeof(section))) == sizeof(section);
    close(file);
    return section.sh_type == SHT_SYMTAB;
}

/// For what addr2line marks as unknown, it gives `otherwise`.
const char* known(char* line, const char* otherwise) {
    if (line && line[0] != '?' && !std::strstr(line, ":?"))
        return line;
    std::free(line);
    return otherwise;
}

} // namespace

Symbols::Call& Symbols::call_before(const void* return_address) {
    if (Call* found = calls_.find(key_of(return_address)))
        return *found;
    auto* call = new Call;
    calls_.put(key_of(return_address), call);

    const char* address = static_cast<const char*>(return_address) - 1;
    Dl_info own{};
    Dl_info info{};
    link_map* module = nullptr;
    dladdr(reinterpret_cast<const void*>(&program_path), &own);
    // Linked statically, the provider shares its module with the program, whose frames must show.
    if (!own.dli_fname || !std::strstr(own.dli_fname, "/libnohca"))
        own.dli_fbase = &own;
    if (dladdr1(address, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) {
        call->frames[0] = {"", "", "", static_cast<size_t>(key_of(address))};
        call->has_debug_info = true;
    } else {
        // The module may be unloaded later.
        call->frames[0] = {surely(strdup(info.dli_sname ? info.dli_sname : "")), "",
                           module->l_name[0] != '\0' ? surely(strdup(module->l_name))
                                                     : program_path(),
                           static_cast<size_t>(key_of(address) - module->l_addr)};
        call->has_debug_info = info.dli_fbase == own.dli_fbase;
    }
    call->depth = info.dli_fbase == own.dli_fbase ? 0 : 1;
    return *call;
}

void Symbols::read_debug_info(const Stack& stack) {
    for (;;) {
        std::array<Call*, Stack::capacity> calls{};
        u32 count = 0;
        for (const void* address : stack.frames()) {
            Call& call = call_before(address);
            if (call.has_debug_info ||
                (count != 0 && std::strcmp(call.frames[0].module, calls[0]->frames[0].module) != 0))
                continue;
            call.has_debug_info = true;
            calls[count++] = &call;
        }
        if (count == 0)
            return;
        ask_addr2line(std::span(calls).first(count));
    }
}

void Symbols::ask_addr2line(std::span<Call* const> calls) {
    constexpr size_t options = 3;
    std::array<std::array<char, 24>, Stack::capacity> offsets{};
    std::array<const char*, options + Stack::capacity + 1> words{"addr2line", "-afiCe",
                                                                 calls[0]->frames[0].module};
    for (size_t index = 0; index < calls.size(); ++index) {
        std::snprintf(offsets[index].data(), offsets[index].size(), "%#zx",
                      calls[index]->frames[0].offset);
        words[options + index] = offsets[index].data();
    }
    pid_t child = 0;
    FILE* output = output_of(words.data(), child);
    if (!output)
        return;

    // For each address come a line with it, and then two for each call: the function and the place.
    const bool has_symbols = has_symbol_table(calls[0]->frames[0].module);
    size_t begun = 0;
    u32 depth = 0;
    while (char* line = next_line(output)) {
        if (std::strncmp(line, "0x", 2) == 0 || begun == 0 || begun > calls.size()) {
            ++begun;
            depth = 0;
            std::free(line);
            continue;
        }
        Call& call = *calls[begun - 1];
        Frame frame = call.frames[0];
        frame.source = known(next_line(output), "");
        if (has_symbols || *frame.source != '\0' || *frame.function != '\0')
            frame.function = known(line, frame.function);
        else
            std::free(line);
        // Of calls that are inlined too deeply, the outermost is kept.
        call.depth = std::min<u32>(++depth, call.frames.size());
        call.frames[call.depth - 1] = frame;
    }
    std::fclose(output);
    waitpid(child, nullptr, 0);
}

} // namespace nohca::provider::check
