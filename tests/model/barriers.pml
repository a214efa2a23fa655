/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Each use of a barrier in Documentation/hardware-interface.md and process/common/link.hpp, on arm64.
 *
 * There a store reaches all other observers at once, but a CPU performs its accesses in any order that
 * no barrier forbids. This model lets it ignore dependencies too, and takes an acquire for the weaker LDAPR.
 * -DWEAKEN=N makes a plain access of the Nth barrier. */
mtype = { none, load, store, acquire, release, fence, ldar };

#define STEPS 4
#define at(cpu, step) ((cpu) * STEPS + (step))
#ifndef WEAKEN
#define WEAKEN 0
#endif
#define barrier(number, strong, weak) (WEAKEN == number -> weak : strong)

mtype kind[2 * STEPS] = none;
byte word[2 * STEPS], value[2 * STEPS]; /* what a store writes, or a load has read */
bool performed[2 * STEPS];
byte memory[2];

#define DATA 0
#define FLAG 1
#define is_store(i) (kind[i] == store || kind[i] == release)
#define is_access(i) (kind[i] != none && kind[i] != fence)
#define holds_back(i, j) (!performed[i] && kind[i] != none && kind[j] != none &&                   \
    (kind[i] == acquire || kind[i] == ldar || kind[i] == fence || kind[j] == release ||            \
     kind[j] == fence || (kind[i] == release && kind[j] == ldar) || word[i] == word[j]))
#define may_perform(cpu, step) (!performed[at(cpu, step)] &&                                       \
    (step < 1 || !holds_back(at(cpu, 0), at(cpu, step))) &&                                        \
    (step < 2 || !holds_back(at(cpu, 1), at(cpu, step))) &&                                        \
    (step < 3 || !holds_back(at(cpu, 2), at(cpu, step))))

inline access(cpu, step, how, where) {
    kind[at(cpu, step)] = how;
    word[at(cpu, step)] = where;
    value[at(cpu, step)] = 1
}

inline perform(i) {
    if
    :: is_store(i) -> memory[word[i]] = value[i]
    :: is_access(i) && !is_store(i) -> value[i] = memory[word[i]]
    :: else
    fi;
    performed[i] = true
}

init {
    byte next;
#if defined(publishing)
    /* WQEs and `producer`; an entry and its Phase; a message and its last byte; a record and `written`. */
    access(0, 0, store, DATA);
    access(0, 1, barrier(1, release, store), FLAG);
    access(1, 0, barrier(2, acquire, load), FLAG);
    access(1, 1, load, DATA);
#define FAULT (value[at(1, 0)] == 1 && value[at(1, 1)] == 0)
#elif defined(reusing)
    /* Entries and `consumer`; a WQE and its CQE; a page and an even `walks`; a record and `taken`. */
    access(0, 0, load, DATA);
    access(0, 1, barrier(1, release, store), FLAG);
    access(1, 0, barrier(2, acquire, load), FLAG);
    access(1, 1, store, DATA);
#define FAULT (value[at(1, 0)] == 1 && value[at(0, 0)] == 1)
#elif defined(handshake)
    /* Posting, arming, taking a page back, and a post or an arm against the adapter's death. */
    access(0, 0, release, DATA);
    access(0, 1, barrier(1, fence, none), 0);
    access(0, 2, acquire, FLAG);
    access(1, 0, release, FLAG);
    access(1, 1, barrier(2, fence, none), 0);
    access(1, 2, acquire, DATA);
#define FAULT (value[at(0, 2)] == 0 && value[at(1, 2)] == 0)
#elif defined(link_sleep)
    /* One end of a link moves its index with no fence, while the other falls asleep. */
    access(0, 0, release, DATA);
    access(0, 2, barrier(1, ldar, acquire), FLAG);
    access(1, 0, release, FLAG);
    access(1, 1, barrier(2, fence, none), 0);
    access(1, 2, acquire, DATA);
#define FAULT (value[at(0, 2)] == 0 && value[at(1, 2)] == 0)
#endif

    do
    :: atomic {
        select(next : 0 .. 2 * STEPS - 1);
        if
        :: may_perform(next / STEPS, next % STEPS) -> perform(next)
        :: else
        fi;
        next = 0
    }
    :: performed[0] && performed[1] && performed[2] && performed[4] && performed[5] && performed[6] -> break
    od;
    assert(!FAULT)
}
