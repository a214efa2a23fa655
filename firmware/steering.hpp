// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Which Ethernet QPs get a frame: by rules, by the port's address, and by hash.
#pragma once

#include <nohca/base/list.hpp>

#include "frame.hpp"
#include "limits.hpp"
#include "qp.hpp"

namespace nohca::firmware {

class Steering : Pinned {
public:
    Steering(Adapter& adapter, Board& board) : adapter_(adapter), rules_(board) {}

    u32 size() const { return rules_.size(); }

    Outcome<hw::RuleNum> add(const hw::CreateRule& command);
    Outcome<> remove(const hw::DestroyRule& command);
    Outcome<> spread(const hw::SpreadQp& command);
    Outcome<> strip_vlan(const hw::StripVlan& command);

    /// A frame from outside. `netdev` gets it unless a rule traps it; `ours` says that it is
    /// unicast to the port.
    void receive(ConstBytes frame, hw::QpNum netdev, bool ours);
    /// A frame that the port has sent to itself.
    void loop_back(ConstBytes frame, const Qp& sender);

private:
    struct Rule : Object, Link<Rule> {
        Rule(u32 assigned, Qp* target, const hw::CreateRule& command)
            : Object(assigned), qp(target), terms(command) {}

        bool matches(const hw::FrameFields& fields) const;

        Held<Qp> qp;
        hw::CreateRule terms;
    };

    struct Arrival {
        ConstBytes frame;
        FrameLayout layout;
        const Qp* sender;
    };

    Outcome<Qp*> ethernet_qp(const Le<hw::QpNum>& number) const;
    bool apply_rules(const Arrival& arrival, bool unclaimed);
    void deliver(const Arrival& arrival, Qp& target, u32 tag);

    Adapter& adapter_;
    List<Rule> order_; ///< normal rules by priority, and then the others
    Table<Rule, limits::rules> rules_;
};

} // namespace nohca::firmware
