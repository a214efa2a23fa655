// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Who runs the firmware: a caller that posts or polls, and otherwise the thread.
#include "board.hpp"

#include <csignal>
#include <cstdlib>

#include <libdeflate.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "adapter/clock.hpp"
#include "inside_library.hpp"
#include "process/preload/descriptors.hpp"

namespace nohca::process {
namespace {

using firmware::microsecond;
using firmware::millisecond;

/// A program may stop polling without a word, so the thread looks this often whether it has.
constexpr Time look_interval = 1 * millisecond;
/// Before it sleeps, a program arms its CQ and polls a few more times.
constexpr u32 polls_before_sleep = 32;
/// After a stream of arrivals, so that their writer need not wake the thread for each.
constexpr Time spin_time = 50 * microsecond;
constexpr u64 stream_work = u64{4} * firmware::cost::packet;
constexpr u32 turns_per_call = 32;
constexpr Time longest_sleep = 3600'000 * millisecond;

u32 random_word() {
    u32 word = 0;
    while (getrandom(&word, sizeof(word), 0) != sizeof(word)) {
    }
    return word;
}

firmware::Identity identity_for(const hw::Mac& mac, Slot slot) {
    const u32 first = raw(slot) << slot_shift;
    return {.mac = mac,
            .ethernet = false,
            .heartbeat = false,
            .first_qp = first,
            .last_qp = first + (1U << slot_shift) - 1};
}

} // namespace

Membership Membership::join(Mail hub, u32 device) {
    Message answer = hub.call({Word::join, fabric_version}, bytes_of(device));
    Slot slot{};
    if (answer.head.value != 0 || !answer.take(slot) || answer.descriptors.empty())
        throw std::system_error(static_cast<int>(answer.head.value), std::generic_category(),
                                "the fabric takes no more processes");
    return {std::move(hub), device, slot, std::move(answer.descriptors[0])};
}

/// Holds the lock, and ends with what must not wait for the next call.
class ProcessBoard::Running : Pinned {
public:
    explicit Running(ProcessBoard& board) : board_(board), lock_(board.lock_) {}
    Running(ProcessBoard& board, std::try_to_lock_t attempt)
        : board_(board), lock_(board.lock_, attempt) {}
    ~Running() {
        if (!lock_)
            return;
        board_.neighbours_.publish();
        board_.reporter_.report_new_failures();
    }

    explicit operator bool() const { return lock_.owns_lock(); }

private:
    ProcessBoard& board_;
    std::unique_lock<std::mutex> lock_;
};

ProcessBoard::ProcessBoard(Membership membership, Handlers handlers)
    : hub_(std::move(membership.hub)), slot_(membership.slot),
      directory_(membership.directory_file), card_(directory_->cards[membership.device]),
      handlers_(std::move(handlers)),
      kick_(os::check(moved_aside(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)), "eventfd")),
      kick_watch_(
          poller_, kick_.get(), [](u32) {}, EPOLLIN | EPOLLET),
      hub_watch_(poller_, hub_.descriptor(), [this](u32) { hear_hub(); }),
      device_(*this, identity_for(card_.mac, slot_)), udp_(hide) {
    for (const int descriptor : {hub_.descriptor(), poller_.descriptor(), kick_.get()})
        hide(descriptor);
    // The program's signals are for its own threads. A fault in a copy is its to hear of.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
    const std::unique_ptr<sigset_t, decltype(restore)> restorer(&before);
    thread_ = std::thread(&ProcessBoard::run_thread, this);
    pthread_setname_np(thread_.native_handle(), "nohca");
}

void ProcessBoard::stop_thread() {
    stopping_ = true;
    eventfd_write(kick_.get(), 1);
    if (thread_.joinable())
        thread_.join();
}

Time ProcessBoard::read_clock() {
    return adapter::Clock::read();
}

u32 ProcessBoard::read_register(u32 offset) {
    const Running running(*this);
    return device_.read_register(offset);
}

void ProcessBoard::write_register(u32 offset, u32 value) {
    const Running running(*this);
    // A peer's disconnect comes by way of the hub, and must not overtake its last ACK.
    runner_.catch_up();
    runner_.write_register(offset, value);
}

void ProcessBoard::wake(u64 doorbell, hw::Wake wake) {
    if (hw::kind_of(wake) == hw::WakeKind::empty_poll) {
        if (const Running running(*this, std::try_to_lock); running) {
            runner_.poll();
            polled_at_ = runner_.now();
            // A program that spins can starve the thread, as under Valgrind. Its peers' links come
            // from the hub.
            if (polled_at_ > looked_at_ + 4 * look_interval && has_hub_) [[unlikely]] {
                looked_at_ = polled_at_;
                hear_hub();
                kick_thread();
            }
            polls_ += polls_ < polls_before_sleep ? 1 : 0;
        }
        return;
    }
    const Running running(*this);
    if (hw::kind_of(wake) != hw::WakeKind::armed)
        return runner_.wake(doorbell, wake);
    polls_ = 0;
    if (std::exchange(looks_soon_, false) && !neighbours_.fall_asleep())
        kick_thread();
}

bool ProcessBoard::is_in_groups() {
    const Running running(*this);
    std::array<hw::Gid, 1> group{};
    return device_.list_groups(group) != 0;
}

void ProcessBoard::with_poller(const std::function<void(os::Poller&)>& use) {
    const Running running(*this);
    use(poller_);
}

void ProcessBoard::take_up_faults() {
    const Running running(*this);
    reporter_.take_up_faults();
    kick_thread();
}

void ProcessBoard::report() {
    const Running running(*this);
    reporter_.report_all();
}

void ProcessBoard::report_if_free() {
    for (u32 tries = 0; tries < 100; ++tries, usleep(200)) {
        if (const Running running(*this, std::try_to_lock); running) {
            runner_.poll(); // the end of a stream may be waiting for a poll that will not come
            return reporter_.report_all();
        }
    }
}

void ProcessBoard::call_soon() {
    has_chores_ = true;
    eventfd_write(kick_.get(), 1);
}

void ProcessBoard::kick_thread() {
    if (!looks_soon_)
        eventfd_write(kick_.get(), 1);
}

bool ProcessBoard::take_input(firmware::Budget& budget) {
    if (runner_.now() >= udp_retry_at_) {
        udp_retry_at_ = firmware::never;
        device_.resume();
    }
    const bool any = neighbours_.take_input(budget, runner_.now());
    input_ += budget.spent();
    return any;
}

bool ProcessBoard::deliver_interrupts() {
    neighbours_.publish();
    if (!std::exchange(interrupted_, false))
        return false;
    handlers_.interrupt();
    return true;
}

firmware::Sent ProcessBoard::carry(const Burst& burst, firmware::Budget& budget) {
    firmware::Sent sent{burst.packets};
    if (burst.destination_qp == hw::QpNum::multicast)
        neighbours_.send_to_groups(burst);
    else if (!stays_here(burst))
        sent.packets = send_to_machine(burst);
    else if (slot_of(burst.destination_qp) == slot_)
        sent = {device_.receive(burst, budget), true};
    else
        sent.packets = neighbours_.send(burst, runner_.now());
    if (directory_->capturing.load(std::memory_order_relaxed)) [[unlikely]]
        capture(burst, sent.packets);
    return sent;
}

u32 ProcessBoard::send_to_machine(const Burst& burst) {
    const UdpSender::Outcome outcome = udp_.send(burst);
    if (outcome.loss.cause != hw::Cause::none)
        device_.lose(burst, outcome.packets, outcome.loss);
    if (outcome.packets == 0)
        udp_retry_at_ = std::min(udp_retry_at_, runner_.now() + 100 * microsecond);
    return outcome.packets;
}

void ProcessBoard::capture(const Burst& burst, u32 packets) {
    std::vector<std::byte> frame;
    for (firmware::roce::PacketWriter writer(burst); writer.written() < packets;) {
        frame.resize(writer.next_size());
        writer.write(frame);
        if (!hub_.send(Mail::Wait::yes, {Word::frame}, frame))
            return;
    }
}

bool ProcessBoard::is_polled(Time now) const {
    return polls_ == polls_before_sleep && now - polled_at_ < look_interval / 10;
}

Time ProcessBoard::work() {
    const u64 input_before = input_;
    const Time due = runner_.run_thread();
    const Time now = read_clock();
    looked_at_ = now;
    looks_soon_ = is_polled(now);
    if (input_ - input_before >= stream_work)
        spin_until_ = now + spin_time;

    if (looks_soon_ || due == 0 || now < spin_until_)
        neighbours_.stay_awake();
    else if (neighbours_.fall_asleep())
        return std::min(due - std::min(due, now), longest_sleep);
    return looks_soon_ ? look_interval : 0;
}

void ProcessBoard::run_thread() {
    const InsideLibrary inside;
    for (u32 turn = 0; !stopping_; ++turn) {
        Time pause = 0;
        {
            const Running running(*this);
            poller_.call_handlers();
            pause = work();
        }
        if (has_chores_.exchange(false))
            handlers_.chores();
        // While it spins, it looks at its descriptors or gives way only now and then.
        if (pause != 0 || turn % turns_per_call == 0)
            poller_.wait(pause);
        else if (turn % turns_per_call == turns_per_call / 2)
            sched_yield();
    }
}

void ProcessBoard::hear_hub() {
    while (std::optional<Message> note = hub_.receive(Mail::Wait::no)) {
        if (note->head.word == Word::survey) {
            reporter_.take_up_faults();
            reporter_.report_all(note->head.value);
        } else if (note->head.word == Word::link && note->descriptors.size() == 2) {
            neighbours_.accept(Slot{note->head.value}, note->descriptors[0],
                               std::move(note->descriptors[1]));
        }
    }
    if (os::try_later())
        return;
    hub_watch_.want(0);
    has_hub_ = false;
    call_soon();
}

} // namespace nohca::process

namespace nohca::firmware {
namespace {

using process::ProcessBoard;

ProcessBoard& self(Board* board) {
    return *static_cast<ProcessBoard*>(board);
}

} // namespace

void* Board::allocate(size_t bytes) {
    return std::calloc(1, bytes);
}

void Board::release(void* memory, size_t /*bytes*/) {
    std::free(memory);
}

Time Board::now() const {
    return static_cast<const ProcessBoard*>(this)->runner_.now();
}

Time Board::precise_now() {
    return ProcessBoard::read_clock();
}

u32 Board::random() {
    return process::random_word();
}

/// Only the driver gives addresses, and it has checked them.
Bytes Board::map(hw::DmaAddress address, size_t length, DmaDirection /*direction*/) {
    if (address == hw::DmaAddress{} || address >= unmapped_address) [[unlikely]]
        return {};
    return {std::bit_cast<std::byte*>(raw(address)), length};
}

void Board::interrupt(u32 /*vector*/) {
    self(this).interrupted_ = true;
}

u32 Board::crc32(u32 crc, ConstBytes bytes) {
    // Given a null pointer, libdeflate starts over.
    return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

Sent Board::transmit(const Burst& burst, Budget& budget) {
    return self(this).carry(burst, budget);
}

bool Board::transmit_frame(Gather /*frame*/, u32 /*length*/, Budget& /*budget*/) {
    return true;
}

bool Board::is_receiver_behind(const Burst& burst) {
    return self(this).stays_here(burst) &&
           self(this).neighbours_.is_behind(process::slot_of(burst.destination_qp));
}

void Board::notify_sender(const hw::Mac& /*adapter*/, hw::QpNum sender,
                          const hw::Incident& incident) {
    const process::Slot slot = process::slot_of(sender);
    if (slot == self(this).slot_)
        self(this).device_.hear_from_peer(sender, incident);
    else if (slot != process::Slot::hub)
        self(this).neighbours_.tell(slot, incident, sender);
}

} // namespace nohca::firmware
