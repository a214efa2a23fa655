/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The arming protocol of hw/completion.hpp: a host that waits for an event misses no entry. */
#include "memory.pml"

#define ENTRIES 0 /* how many entries have their phase */
#define ARM 1
#define EVENTS 2
#define INTERRUPT 3 /* events raised; each follows the adapter's earlier stores */

#define COMPLETIONS 4

#define arm_word(events, consumer) (((events) + 1) * 16 + (consumer))
#define standing(arm, events) ((arm) / 16 == (events) + 1)
#define precedes(arm, index) ((arm) % 16 <= (index))

byte consumer;

active proctype host() {
    byte seen, handled;
    do
    :: seen = load(EVENTS);
        store(HOST, ARM, arm_word(seen, consumer));
        store_load_fence(HOST);
        do
        :: load(ENTRIES) != consumer -> consumer++
        :: else -> break
        od;
end_waiting:
        load(INTERRUPT) != handled;
        handled++
    od
}

active proctype adapter() {
    byte written, events, arm;
    do
    :: written < COMPLETIONS ->
        written++;
        store(ADAPTER, ENTRIES, written);
        store_load_fence(ADAPTER);
        arm = load(ARM);
        if
        :: standing(arm, events) && precedes(arm, written - 1) ->
            events++;
            store(ADAPTER, EVENTS, events);
            store(ADAPTER, INTERRUPT, events)
        :: else
        fi
    :: break
    od;
    timeout; /* nothing else can move */
    assert(consumer == written)
}
