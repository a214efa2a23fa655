/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory that host and adapter share, with a store buffer on each side, as x86 has. */
#define HOST 0
#define ADAPTER 1
#define WORDS 4

byte memory[WORDS];
chan buffer[2] = [4] of { byte, byte };

inline store(side, word, value) {
    buffer[side]!word, value
}

/* Neither protocol loads a word that its own side stores, so loads need not search the buffer. */
#define load(word) memory[word]

/* Each fence can be taken out, to show that the model needs it. */
#ifndef UNFENCED
#define UNFENCED 2
#endif

inline store_load_fence(side) {
    (side == UNFENCED || len(buffer[side]) == 0)
}

/* Stores reach memory in order, at any later time. */
active [2] proctype drain() {
    byte word, value;
end:
    do
    :: atomic { buffer[_pid]?word, value -> memory[word] = value; word = 0; value = 0 }
    od
}
