// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// nohca-fuzz --TARGET [--seeds=DIRECTORY] ...: the rest of the command line is libFuzzer's.
#include <fstream>
#include <string>

#include "target.hpp"

using namespace nohca;

namespace {

fuzz::Target target;

} // namespace

// libFuzzer passes over arguments that start with two dashes.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    const auto option = [&](int index, std::string_view start) {
        const std::string_view word = index < *argc ? (*argv)[index] : "";
        return std::string(word.starts_with(start) ? word.substr(start.size()) : "");
    };
    target = fuzz::target_named(option(1, "--"));
    if (const std::string directory = option(2, "--seeds="); !directory.empty()) {
        size_t number = 0;
        for (const fuzz::Message& seed : target.seeds()) {
            std::ofstream file;
            file.exceptions(std::ios::failbit);
            file.open(directory + "/seed-" + std::to_string(number++), std::ios::binary);
            file.write(reinterpret_cast<const char*>(seed.data()), std::ssize(seed));
        }
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
    target.run(std::as_bytes(std::span(data, size)));
    return 0;
}
