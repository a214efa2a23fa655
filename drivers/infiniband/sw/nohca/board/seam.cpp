// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The board's face towards C.
#include "board.hpp"

#include <new>

using namespace nohca;

struct nohca_board : soft::KernelBoard {
    using KernelBoard::KernelBoard;
};

nohca_board* nohca_board_create(nohca_soft* soft, const uint8_t* mac) {
    void* memory = nohca_soft_alloc(sizeof(nohca_board));
    const auto address = load_from<hw::Mac>(reinterpret_cast<const std::byte*>(mac));
    return memory ? new (memory) nohca_board(soft, address) : nullptr;
}

void nohca_board_destroy(nohca_board* board) {
    board->~nohca_board();
    nohca_soft_free(board);
}

uint32_t nohca_board_read_register(nohca_board* board, uint32_t offset) {
    return board->read_register(offset);
}

void nohca_board_write_register(nohca_board* board, uint32_t offset, uint32_t value) {
    board->write_register(offset, value);
}

void nohca_board_wake(nohca_board* board, uint64_t doorbell, uint32_t wake) {
    board->wake(doorbell, hw::Wake{wake});
}

uint64_t nohca_board_run(nohca_board* board) {
    return board->run_thread();
}

uint32_t nohca_board_list_groups(nohca_board* board, void* gids) {
    return board->list_groups({static_cast<hw::Gid*>(gids), NOHCA_MAX_GROUPS});
}
