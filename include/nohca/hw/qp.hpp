// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Queue pairs: their types, their attributes, and the moves between their states.
#pragma once

#include <optional>

#include <nohca/hw/names.hpp>

namespace nohca::hw {

/// The values are those of the kernel's verbs.
enum class QpType : u8 {
    gsi = 1,
    rc = 2,
    uc = 3,
    ud = 4,
    ethernet = 8, ///< whole frames: the netdev's queues, raw packet QPs and receive work queues
    xrc_send = 9,
    xrc_receive = 10,
    tag_list = 0xff, ///< sends nothing, and changes the tags of its SRQ
};

constexpr bool is_datagram(QpType type) {
    return type == QpType::ud || type == QpType::gsi;
}

constexpr bool is_xrc(QpType type) {
    return type == QpType::xrc_send || type == QpType::xrc_receive;
}

constexpr bool is_reliable(QpType type) {
    return type == QpType::rc || is_xrc(type);
}

constexpr bool is_connected(QpType type) {
    return is_reliable(type) || type == QpType::uc;
}

/// The values are those of the verbs interface.
enum class QpState : u8 { reset, init, rtr, rts, sqd, sqe, error };

/// The attributes that a ModifyQp sets. The values are those of the verbs interface.
enum class QpField : u32 {
    state = 1 << 0,
    current_state = 1 << 1,
    notify_drained = 1 << 2,
    access = 1 << 3,
    pkey_index = 1 << 4,
    port = 1 << 5,
    qkey = 1 << 6,
    path = 1 << 7,
    path_mtu = 1 << 8,
    timeout = 1 << 9,
    retry_count = 1 << 10,
    rnr_retry = 1 << 11,
    receive_psn = 1 << 12,
    max_reads_out = 1 << 13,
    min_rnr_timer = 1 << 15,
    send_psn = 1 << 16,
    max_reads_in = 1 << 17,
    remote_qp = 1 << 20,
    rate_limit = 1 << 25,
};

/// The InfiniBand encoding.
enum class Mtu : u8 { bytes_256 = 1, bytes_512, bytes_1024, bytes_2048, bytes_4096 };

constexpr u32 bytes_in(Mtu mtu) {
    return 128U << raw(mtu);
}

/// The largest path MTU whose packets fit an interface's MTU, and 256 if none does.
constexpr Mtu path_mtu_for(u32 interface_mtu) {
    constexpr u32 headers = 96; // what ib_core allows for IP, UDP, transport headers and ICRC
    u8 code = raw(Mtu::bytes_4096);
    while (code > raw(Mtu::bytes_256) && bytes_in(Mtu{code}) + headers > interface_mtu)
        --code;
    return Mtu{code};
}

inline constexpr u8 rnr_retry_forever = 7;
inline constexpr u32 max_rate_limit = 400'000'000;

/// The one port and the one P_Key need no field.
struct QpAttributes {
    AddressVector path;
    Le<QpNum> remote_qp;
    le32 qkey;
    Le<Psn> send_psn;
    Le<Psn> receive_psn;
    Le<Flags<Access>> access;
    QpState state;
    QpState current_state;
    Mtu path_mtu;
    u8 timeout; ///< 4.096 µs << timeout; 0 waits for ever
    u8 retry_count;
    u8 rnr_retry;
    u8 min_rnr_timer;
    u8 max_reads_out; ///< reads and atomics that this QP has in flight
    u8 max_reads_in;  ///< and that it serves at once
    u8 notify_drained;
    u8 draining; ///< QueryQp only
    std::array<u8, 3> reserved;
    le32 rate_limit; ///< of the send queue, in kbit/s; 0 for none
    le32 max_burst;  ///< with it: the bytes that may go at once after a pause; 0 for a default
};
static_assert(sizeof(QpAttributes) == 72);

/// Whether each attribute that `fields` names has a value that an adapter with these limits takes.
constexpr bool in_range(Flags<QpField> fields, const QpAttributes& given, u32 max_reads,
                        u32 max_gids) {
    const auto above = [&](QpField field, u32 value, u32 most) {
        return fields.has(field) && value > most;
    };
    return !(above(QpField::current_state, raw(given.current_state), raw(QpState::error)) ||
             above(QpField::path, given.path.source_index, max_gids - 1) ||
             above(QpField::path_mtu, raw(given.path_mtu) - 1U, raw(Mtu::bytes_4096) - 1U) ||
             above(QpField::rate_limit, given.rate_limit, max_rate_limit) ||
             above(QpField::timeout, given.timeout, 31) ||
             above(QpField::retry_count, given.retry_count, 7) ||
             above(QpField::rnr_retry, given.rnr_retry, 7) ||
             above(QpField::min_rnr_timer, given.min_rnr_timer, 31) ||
             above(QpField::max_reads_out, given.max_reads_out, max_reads) ||
             above(QpField::max_reads_in, given.max_reads_in, max_reads) ||
             above(QpField::remote_qp, raw(given.remote_qp.get()), raw(QpNum::multicast) - 1));
}

struct Transition {
    Flags<QpField> required;
    Flags<QpField> optional;
};

/// What a move between two states takes, or nothing if software may not make that move.
constexpr std::optional<Transition> transition(QpType type, QpState from, QpState to) {
    using enum QpField;
    using Fields = Flags<QpField>;
    struct Row {
        QpState from;
        QpState to;
        Transition fields;
    };
    // Each row is the union over all types of QP.
    constexpr Fields running{current_state, access, qkey, min_rnr_timer, rate_limit};
    constexpr Fields retries{timeout, retry_count, rnr_retry, max_reads_out};
    constexpr Fields joining{pkey_index, port, access, qkey};
    constexpr Fields peer{path, path_mtu, remote_qp, receive_psn, max_reads_in, min_rnr_timer};
    constexpr Fields drained = joining | retries | Fields{path, max_reads_in, min_rnr_timer};
    constexpr std::array<Row, 9> rows{{
        {QpState::reset, QpState::init, {joining, {}}},
        {QpState::init, QpState::init, {{}, joining}},
        {QpState::init, QpState::rtr, {peer, joining.without(port)}},
        {QpState::rtr, QpState::rts, {retries | send_psn, running}},
        {QpState::rts, QpState::rts, {{}, running}},
        {QpState::rts, QpState::sqd, {{}, notify_drained}},
        {QpState::sqd, QpState::rts, {{}, running}},
        {QpState::sqd, QpState::sqd, {{}, drained}},
        {QpState::sqe, QpState::rts, {{}, running}},
    }};

    constexpr Fields all{current_state, notify_drained, port, rate_limit};
    constexpr Fields gsi = all.without(port) | Fields{pkey_index, qkey, send_psn};
    constexpr Fields uc =
        all | Fields{pkey_index, access, path, path_mtu, remote_qp, receive_psn, send_psn};
    const Fields known = type == QpType::rc            ? uc | retries | peer
                         : type == QpType::xrc_send    ? uc | retries
                         : type == QpType::xrc_receive ? uc | peer | timeout
                         : type == QpType::uc          ? uc
                         : type == QpType::ud          ? gsi | port
                         : type == QpType::gsi         ? gsi
                                                       : all;

    if (to == QpState::reset || (to == QpState::error && from != QpState::reset))
        return Transition{};
    for (const Row& row : rows) {
        if (row.from == from && row.to == to)
            return Transition{row.fields.required & known, row.fields.optional & known};
    }
    return std::nullopt;
}

constexpr bool transition_allowed(QpType type, QpState from, QpState to, Flags<QpField> fields) {
    const auto move = transition(type, from, to);
    return move && fields.has(move->required) &&
           (move->required | move->optional | QpField::state).has(fields);
}

} // namespace nohca::hw
