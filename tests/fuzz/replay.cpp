// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// fuzz-replay TARGET [FILE...]: runs those inputs, or else the target's seeds and seeded
// variations.
#include <cstdio>
#include <fstream>
#include <iterator>

#include "target.hpp"
#include "tests/sim/board/basics.hpp"

using namespace nohca;

namespace {

constexpr u32 variations = 1000;

/// Good moves with a few edited ones among them get much further than noise does.
fuzz::Message vary(const std::vector<fuzz::Message>& seeds, sim::Random& random) {
    fuzz::Message input;
    for (u32 parts = random.between(1, 4); parts != 0; --parts) {
        const fuzz::Message& seed = seeds[random.below(seeds.size())];
        input.insert(input.end(), seed.begin(), seed.end());
        // A seed ends with its last move's count of edits. This form of edit takes four bytes.
        const u32 edits = random.below(3);
        input.back() = std::byte(edits);
        for (u32 i = 0; i < edits; ++i) {
            const u32 form = random.below(64) * 4 + random.between(1, 3);
            for (const u32 byte : {form, random.below(256), 0U, random.below(256)})
                input.push_back(std::byte(byte));
        }
    }
    return input;
}

} // namespace

int main(int argc, char** argv) {
    static const fuzz::Target target = fuzz::target_named(argc < 2 ? "" : argv[1]);
    std::vector<fuzz::Message> inputs;
    for (int i = 2; i < argc; ++i) {
        std::ifstream file(argv[i], std::ios::binary);
        if (!file) {
            std::perror(argv[i]);
            return 2;
        }
        const std::string text(std::istreambuf_iterator<char>(file), {});
        const ConstBytes bytes = std::as_bytes(std::span(text));
        inputs.emplace_back(bytes.begin(), bytes.end());
    }
    if (inputs.empty()) {
        const std::vector<fuzz::Message> seeds = inputs = target.seeds();
        sim::Random random(1);
        for (u32 i = 0; i < variations; ++i)
            inputs.push_back(vary(seeds, random));
    }
    for (const fuzz::Message& input : inputs)
        target.run(input);
    std::printf("%zu inputs passed\n", inputs.size());
}
