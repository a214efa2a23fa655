/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The sleep and wake protocol of hw/work.hpp: the adapter overlooks no post. */
#include "memory.pml"

#define PRODUCER 0
#define ATTENTION 1
#define WAKE 2 /* the doorbell register; a write to it follows the host's earlier stores */

#define POSTS 4
#define NEVER_POLLS 0
#define AWAKE 1

byte consumed;

active proctype host() {
    byte posted, seen, last_woken;
    do
    :: posted < POSTS ->
        posted++;
        store(HOST, PRODUCER, posted);
        store_load_fence(HOST);
        seen = load(ATTENTION);
        if
        :: seen == NEVER_POLLS || (seen % 2 == 0 && seen != last_woken) ->
            last_woken = seen;
            store(HOST, WAKE, 1)
        :: else
        fi
    :: break
    od;
    timeout; /* nothing else can move */
    assert(consumed == posted)
}

active proctype adapter() {
    byte naps;
end_asleep:
    atomic { memory[WAKE] -> memory[WAKE] = 0 };
awake:
    store(ADAPTER, ATTENTION, AWAKE);
    do
    :: load(PRODUCER) != consumed -> consumed++
    :: load(PRODUCER) == consumed -> break
    od;
    naps++;
    store(ADAPTER, ATTENTION, 2 * naps);
    store_load_fence(ADAPTER);
    if
    :: load(PRODUCER) != consumed -> goto awake
    :: else -> goto end_asleep
    fi
}
