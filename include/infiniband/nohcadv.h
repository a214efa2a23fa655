/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What nohca offers that the verbs interface cannot express. Link with -lnohca.
 * Documentation/verbs.md has examples.
 */
#ifndef NOHCADV_H
#define NOHCADV_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The other functions give EOPNOTSUPP for any other device. */
bool nohcadv_is_supported(struct ibv_device* device);

/* The resource_type that a parent domain's allocator sees. */
enum nohcadv_resource_type {
    NOHCADV_RESOURCE_CQ = 1,
    NOHCADV_RESOURCE_QP = 2,
    NOHCADV_RESOURCE_SRQ = 3,
    NOHCADV_RESOURCE_WQ = 4,
};

enum nohcadv_cq_flags {
    /* Payloads of up to half an entry come inside it; polling copies them to their buffer. */
    NOHCADV_CQ_PAYLOAD_IN_ENTRY = 1 << 0,
    /* The ring lies in 2 MiB pages. ENOMEM if the system has none to spare. */
    NOHCADV_CQ_HUGE_PAGES = 1 << 1,
};

/* What a poll does when it finds nothing. */
enum nohcadv_backoff {
    NOHCADV_BACKOFF_DEFAULT = 0, /* as NOHCA_BACKOFF in the environment says, or else by need */
    NOHCADV_BACKOFF_OFF = 1,
    NOHCADV_BACKOFF_FIXED = 2,    /* sleeps for backoff_ns */
    NOHCADV_BACKOFF_ADAPTIVE = 3, /* at first not at all, then ever longer, up to backoff_ns */
};

/* All zeroes give what ibv_create_cq_ex() gives. */
struct nohcadv_cq_attr {
    uint64_t comp_mask;  /* 0 */
    uint32_t flags;      /* enum nohcadv_cq_flags */
    uint32_t entry_size; /* 64 or 128; 0 means 64 */
    uint32_t backoff;    /* enum nohcadv_backoff */
    uint32_t backoff_ns; /* less than a second; 0 means 100 microseconds */
};

/* Like ibv_create_cq_ex(): on failure it returns NULL and sets errno. dv_attr may be NULL. */
struct ibv_cq_ex* nohcadv_create_cq(struct ibv_context* context, struct ibv_cq_init_attr_ex* attr,
                                    const struct nohcadv_cq_attr* dv_attr);

enum nohcadv_cqe_flags {
    NOHCADV_CQE_DATAGRAM = 1 << 0,
    NOHCADV_CQE_IMMEDIATE = 1 << 1,
    NOHCADV_CQE_INVALIDATED = 1 << 2,
    NOHCADV_CQE_PAYLOAD = 1 << 3, /* the entry starts with byte_count bytes of it */
    NOHCADV_CQE_XRC = 1 << 4,     /* source_qp is the XRC receive QP that took the message */
    NOHCADV_CQE_FRAME = 1 << 5,
    NOHCADV_CQE_CHECKSUM_OK = 1 << 6,
};

/* The last 32 bytes of an entry, as the adapter writes them. */
struct nohcadv_cqe {
    __le64 timestamp;
    __le32 byte_count;
    __be32 immediate; /* or the invalidated key, little-endian */
    __le32 owner;
    __le32 source_qp;
    __le16 index;
    uint8_t opcode; /* a send's hw::SendOpcode; IBV_WC_RECV or IBV_WC_RECV_RDMA_WITH_IMM */
    uint8_t status; /* enum ibv_wc_status */
    uint8_t vendor_err;
    uint8_t flags; /* enum nohcadv_cqe_flags */
    uint8_t service_level;
    uint8_t phase;
};

struct nohcadv_cq_ring {
    void* entries;
    __le32* consumer_record;
    const uint32_t* alive; /* zero once the device is dead: no more entries will come */
    uint32_t depth;        /* a power of two */
    uint32_t entry_size;
    uint32_t consumer; /* the index of the next entry; it runs freely through 32 bits */
    uint32_t reserved;
};

/*
 * Hands a CQ's ring to the program for good. The provider never cleans it again, and polling or
 * resizing it through verbs gives EBUSY. Arming still works. Returns 0 or an errno.
 */
int nohcadv_take_cq(struct ibv_cq* cq, struct nohcadv_cq_ring* ring);

/*
 * Frees the work queue slots that the entry at `index` of such a ring completes, delivers its
 * payload, and tells its wr_id. Call it once for each entry, in order, before nohcadv_cq_pop().
 * Returns 0, or ENOENT if the entry completes no outstanding request.
 */
int nohcadv_retire(struct ibv_cq* cq, uint32_t index, uint64_t* wr_id);

/* The next entry, or NULL if the adapter has not written it yet. */
static inline const struct nohcadv_cqe* nohcadv_cq_peek(const struct nohcadv_cq_ring* ring) {
    const size_t slot = ring->consumer & (ring->depth - 1);
    const char* end = (const char*)ring->entries + (slot + 1) * ring->entry_size;
    const struct nohcadv_cqe* entry = (const struct nohcadv_cqe*)end - 1;
    const uint8_t phase = (ring->consumer & ring->depth) ? 2 : 1;

    return __atomic_load_n(&entry->phase, __ATOMIC_ACQUIRE) == phase ? entry : NULL;
}

/* Gives that entry back to the adapter. */
static inline void nohcadv_cq_pop(struct nohcadv_cq_ring* ring) {
    ring->consumer++;
    __atomic_store_n(ring->consumer_record, htole32(ring->consumer), __ATOMIC_RELEASE);
}

/*
 * An indirect key stands for ranges of other regions, or of other indirect keys, of its PD. Its
 * addresses start at 0, and `rkey` is its L_Key too. A work request fills it, IBV_WR_LOCAL_INV
 * empties it for the next, and ibv_dealloc_mw() frees it. On failure: NULL, and errno is set.
 */
struct ibv_mw* nohcadv_alloc_key(struct ibv_pd* pd, uint32_t max_ranges);

/* The opcode with which these two complete. Both go between ibv_wr_start() and its end. */
#define NOHCADV_WC_MAKE_KEY IBV_WC_DRIVER1

/* The ranges, one after the other. `access` has enum ibv_access_flags. */
void nohcadv_wr_key_list(struct ibv_qp_ex* qp, const struct ibv_mw* key, unsigned int access,
                         size_t count, const struct ibv_sge* ranges);

struct nohcadv_stripe {
    struct ibv_sge first;
    uint32_t skip; /* from the end of one piece to the start of the next */
};

/* A piece of each stripe in turn, `repeats` times over. */
void nohcadv_wr_key_pattern(struct ibv_qp_ex* qp, const struct ibv_mw* key, unsigned int access,
                            uint32_t repeats, size_t count, const struct nohcadv_stripe* stripes);

/*
 * Runs one of the adapter's diagnostic commands, as the nohca program does:
 * nohca/hw/diagnostics.hpp has their layouts. Returns 0 or an errno; EPERM for changing faults
 * without CAP_NET_ADMIN.
 */
int nohcadv_diagnose(struct ibv_context* context, uint16_t opcode, const void* command,
                     size_t length, void* reply, size_t reply_length);

#ifdef __cplusplus
}
#endif

#endif /* NOHCADV_H */
