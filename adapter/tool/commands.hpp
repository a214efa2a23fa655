// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The commands of the nohca program other than `serve`, with their arguments as typed.
//
// Each throws std::invalid_argument for a wrong argument, before it changes anything.
#pragma once

#include "adapters.hpp"

namespace nohca::tool {

using Typed = std::optional<std::string>;

struct WhyArguments {
    Typed qp;
    Typed pid;
    Typed last;
    bool follow = false;
    bool json = false;
};
void why(const Selection& selection, const WhyArguments& arguments);

struct FaultArguments {
    std::string kind;
    Typed value;
    Typed qp;
    Typed odds;
    Typed hold;
    Typed status;
    Typed seed;
};
void set_fault(const Selection& selection, const FaultArguments& arguments);
void list_faults(const Selection& selection, bool json);
void clear_faults(const Selection& selection, const Typed& id);

void status(const Selection& selection, bool json);
void top(const Selection& selection, const Typed& interval, const Typed& count);

void start_capture(const std::string& control, const std::string& file);
void stop_capture(const std::string& control);
void add_adapter(const std::string& control, const std::string& socket, const Typed& mac);
void remove_adapter(const Selection& selection, bool force);

void qemu_args(const std::vector<std::string>& sockets, const Typed& memory, bool libvirt);

} // namespace nohca::tool
