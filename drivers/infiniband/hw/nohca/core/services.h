/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * All that the C++ core needs from its surroundings, bound at link time.
 *
 * linux/ implements it for the kernel, and the simulator for one thread in virtual time. Whoever
 * implements it defines struct nohca_host, which stands for one device.
 */
#ifndef NOHCA_SERVICES_H
#define NOHCA_SERVICES_H

#ifdef __cplusplus
#include <cstddef>
#include <cstdint>
extern "C" {
#else
#include <linux/types.h>
#endif

struct nohca_host;

/* Memory: zeroed, aligned to 16 bytes, or NULL. Both may sleep. Freeing NULL does nothing. */

void* nohca_alloc(size_t size);
void nohca_free(void* memory);

#define NOHCA_DMA_CONTIGUOUS 65536

/*
 * Memory that the adapter can reach: zeroed, and aligned to 4 KiB. Up to NOHCA_DMA_CONTIGUOUS bytes
 * lie in a row at `address`. More may instead be scattered over `pages`, of the host's page size.
 */
struct nohca_dma {
    void* cpu;
    uint64_t address;
    size_t size;
    uint64_t* pages;
};

bool nohca_dma_alloc(struct nohca_host* host, size_t size, struct nohca_dma* dma);
void nohca_dma_free(struct nohca_host* host, const struct nohca_dma* dma);

/* The calling process's memory. An int result is 0 or a negative errno. All of these may sleep. */

struct nohca_pinned;
struct nohca_core_pages;

int nohca_pin(struct nohca_host* host, uint64_t address, uint64_t length, bool writable,
              struct nohca_pinned** pinned);
/* The same for bytes of the dma-buf that is the calling process's descriptor `fd`. */
int nohca_pin_dmabuf(struct nohca_host* host, int fd, uint64_t offset, uint64_t length,
                     bool writable, struct nohca_pinned** pinned);
void nohca_unpin(struct nohca_pinned* pinned);
/*
 * Calls nohca_core_pages_reserve(), with the largest of `page_sizes` that the memory allows when it
 * is seen at `iova`, and then nohca_core_pages_add() for each page.
 */
int nohca_list_pages(struct nohca_pinned* pinned, uint64_t iova, uint64_t page_sizes,
                     struct nohca_core_pages* pages);

/*
 * A mirror follows a range of the calling process's address space, and pins nothing. Before a page
 * there goes or loses a right, it calls nohca_core_invalidate(). Addresses are of whole pages.
 */

struct nohca_mirror;
struct nohca_core_paged;

/* The values are those of the verbs interface's advice. */
enum nohca_fetch { NOHCA_FETCH_READ, NOHCA_FETCH_WRITE, NOHCA_FETCH_RESIDENT };

/* The low bits of a fetched page. The others are the host's name for it. */
#define NOHCA_PAGE_PRESENT 1UL
#define NOHCA_PAGE_WRITABLE 2UL
#define NOHCA_PAGE_FLAG_BITS 2

/* Whether the host has mirrors at all. */
bool nohca_can_mirror(void);
int nohca_mirror_create(struct nohca_host* host, uint64_t address, uint64_t length,
                        struct nohca_core_paged* paged, struct nohca_mirror** mirror);
/* Returns once no invalidation runs any more. */
void nohca_mirror_destroy(struct nohca_mirror* mirror);
/* Faults pages in, from any thread. -EFAULT: one of them cannot be had. -EAGAIN: try again. */
int nohca_mirror_fetch(struct nohca_mirror* mirror, uint64_t address, uint32_t count,
                       enum nohca_fetch fetch, unsigned long* pages, unsigned long* stamp);

/* Memory reclaim may wait for these three, so they neither allocate nor wait for memory. */

/* Whether an invalidation has begun since the fetch that gave `stamp`. */
bool nohca_mirror_is_stale(struct nohca_mirror* mirror, unsigned long stamp);
bool nohca_map_page(struct nohca_host* host, unsigned long page, uint64_t* address);
/* With NOHCA_PAGE_WRITABLE, the adapter may have written to it. */
void nohca_unmap_page(struct nohca_host* host, unsigned long page, uint64_t address);

/* Locks and signals live inside core objects as opaque storage, which needs no clean-up. */

#ifndef NOHCA_SYNC_WORDS
#define NOHCA_SYNC_WORDS 4 /* Kbuild raises it for kernels that debug their locks */
#endif

struct nohca_spinlock {
    uint64_t storage[NOHCA_SYNC_WORDS];
};

struct nohca_mutex {
    uint64_t storage[NOHCA_SYNC_WORDS];
};

struct nohca_signal {
    uint64_t storage[NOHCA_SYNC_WORDS];
};

/* One lockdep class each. A lock may be taken under those before it. */
enum nohca_lock_role {
    NOHCA_LOCK_USERS,  /* mutex: who has the device open */
    NOHCA_LOCK_OBJECT, /* mutex: the commands of one QP, SRQ or CQ */
    NOHCA_LOCK_SUBMIT, /* mutex: the mailbox's request ring */
    NOHCA_LOCK_DEVICE, /* mutex: the death of the device */
    NOHCA_LOCK_PAGES,  /* mutex: the page table of one on-demand MR; reclaim takes it */
    NOHCA_LOCK_EQ,
    NOHCA_LOCK_SEND,
    NOHCA_LOCK_RECEIVE,
    NOHCA_LOCK_CQ,
    NOHCA_LOCK_ARM,
    NOHCA_LOCK_SRQ,
    NOHCA_LOCK_OWNERS,
    NOHCA_LOCK_TABLE,
    NOHCA_LOCK_MAILBOX,
    NOHCA_LOCK_PAGER,
    NOHCA_LOCK_ROLES
};

/* Taking a spinlock turns interrupts off. */
void nohca_spin_init(struct nohca_spinlock* lock, enum nohca_lock_role role);
unsigned long nohca_spin_lock(struct nohca_spinlock* lock);
void nohca_spin_unlock(struct nohca_spinlock* lock, unsigned long interrupts);

void nohca_mutex_init(struct nohca_mutex* mutex, enum nohca_lock_role role);
void nohca_mutex_lock(struct nohca_mutex* mutex);
void nohca_mutex_unlock(struct nohca_mutex* mutex);

/* A counting semaphore that starts at zero. Raising never sleeps. */
void nohca_signal_init(struct nohca_signal* signal);
void nohca_signal_raise(struct nohca_signal* signal);
/* Takes one count, or returns false after the timeout. A timeout of 0 does not sleep. */
bool nohca_signal_wait(struct nohca_signal* signal, uint32_t timeout_ms);

/* Time. */

uint64_t nohca_monotonic_ns(void);
uint64_t nohca_wall_clock_ns(void);
/* One turn of a loop that polls memory. Time must pass. May sleep. */
void nohca_relax(void);
void nohca_sleep_ms(uint32_t milliseconds);

/* The adapter. `offset` is an hw::Register; the core holds no spinlock, so both may sleep. */

uint32_t nohca_read_register(struct nohca_host* host, uint32_t offset);
void nohca_write_register(struct nohca_host* host, uint32_t offset, uint32_t value);
/* Writes an hw::Wake to the kernel context's doorbell. Never sleeps. */
void nohca_wake(struct nohca_host* host, uint32_t wake);

/* Whether the kernel's fault injection has picked the next command to fail. */
#ifdef __KERNEL__
bool nohca_should_fail_command(void);
#else
inline bool nohca_should_fail_command() {
    return false;
}
#endif

/* Upcalls. `owner` is what the object's creator gave; none comes once its destroy has returned. */

/* `type` is an hw::EventType, completion included. Comes from within the core's EQ handler. */
void nohca_on_event(struct nohca_host* host, void* owner, uint8_t type);
/* The link may have changed. Comes from within the core's EQ handler. */
void nohca_on_port_change(struct nohca_host* host);
/* The adapter has given up: asks for a call of Device::watch() now. Comes from the EQ handler. */
void nohca_on_failure(struct nohca_host* host);
/* Comes once, between the end of the lease and the flush. May sleep, but not wait for a verb. */
void nohca_on_death(struct nohca_host* host, const char* reason);
/* Asks for a call of Device::run_deferred() soon, from outside any verb. Never sleeps. */
void nohca_defer(struct nohca_host* host);

/* Tracepoints. `opcode` is an hw::Opcode, `error` an errno, and `type` an hw::EventType. */
void nohca_trace_command(struct nohca_host* host, uint16_t opcode, int error, uint64_t nanoseconds);
void nohca_trace_event(struct nohca_host* host, uint32_t vector, uint8_t type, uint32_t object);

/* A line for the debug log. */
void nohca_debug(struct nohca_host* host, const char* format, ...)
    __attribute__((__format__(__printf__, 2, 3)));

#ifdef __cplusplus
}
#endif

#endif /* NOHCA_SERVICES_H */
