// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The board that firmware runs on in the host program.
#include "card.hpp"

#include <cstdlib>

#include <libdeflate.h>

#include <nohca/hw/diagnostics.hpp>

namespace nohca::adapter {

Card::Card(std::string name, const hw::Mac& mac, const Clock& clock, fabric::Switch& fabric,
           size_t quota, pci::MsiKind msi_kind)
    : clock_(&clock), fabric_(fabric), heap_(quota), function_(device_, std::move(name), msi_kind),
      device_(*this, {.mac = mac, .entropy = arc4random()}) {
    fabric_.attach(*this, mac);
}

Card::~Card() {
    fabric_.detach(*this);
}

firmware::Activity Card::run() {
    const bool commanded = device_.run_command();
    const firmware::Activity activity = device_.poll();
    function_.finish_round();
    return commanded ? firmware::Activity::busy : activity;
}

void Card::take_leave() {
    // The table of faults may be full.
    device_.diagnose({.opcode = hw::opcode_of<hw::ClearFault>});
    hw::Request request{.opcode = hw::opcode_of<hw::SetFault>};
    store_to(request.payload.data(), hw::SetFault{.fault = {.kind = hw::FaultKind::fatal}});
    device_.diagnose(request);
    run();
}

} // namespace nohca::adapter

namespace nohca::firmware {
namespace {

using adapter::Card;

Card& card(Board* board) {
    return *static_cast<Card*>(board);
}

} // namespace

void* Board::allocate(size_t bytes) {
    return card(this).heap_.allocate(bytes);
}

void Board::release(void* memory, size_t bytes) {
    card(this).heap_.release(memory, bytes);
}

Time Board::now() const {
    return static_cast<const Card*>(this)->clock_->now();
}

Time Board::precise_now() {
    return adapter::Clock::read();
}

u32 Board::random() {
    return arc4random(); // keys come from it, so a guest must not predict it
}

Bytes Board::map(hw::DmaAddress address, size_t length, DmaDirection direction) {
    return card(this).function_.dma().translate(raw(address), length, direction);
}

void Board::interrupt(u32 vector) {
    card(this).function_.interrupts().raise(vector);
}

u32 Board::crc32(u32 crc, ConstBytes bytes) {
    // Given a null pointer, libdeflate starts over.
    return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

Sent Board::transmit(const Burst& burst, Budget& budget) {
    if (fabric::Island* island = card(this).island_)
        return island->transmit(card(this), burst, budget);
    return card(this).fabric_.transmit(card(this), burst, budget);
}

bool Board::transmit_frame(Gather frame, u32 length, Budget& budget) {
    if (fabric::Island* island = card(this).island_)
        return island->transmit_frame(card(this), frame, length, budget);
    return card(this).fabric_.transmit_frame(card(this), frame, length, budget);
}

bool Board::is_receiver_behind(const Burst& /*burst*/) {
    return false;
}

void Board::notify_sender(const hw::Mac& adapter, hw::QpNum sender, const hw::Incident& incident) {
    if (fabric::Island* island = card(this).island_)
        return island->notify_sender(adapter, sender, incident);
    card(this).fabric_.notify_sender(adapter, sender, incident);
}

} // namespace nohca::firmware
