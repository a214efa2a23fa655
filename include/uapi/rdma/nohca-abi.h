/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause */
/*
 * The ABI between the nohca driver and its provider.
 *
 * The version never changes. Structures grow at the end: a short request is padded with zeroes, an
 * unknown tail and reserved fields must be zero, and unknown comp_mask or flag bits are refused
 * with EOPNOTSUPP. The contents of rings are the adapter's business: see include/nohca/hw/.
 */
#ifndef NOHCA_ABI_H
#define NOHCA_ABI_H

#include <linux/types.h>

#define NOHCA_ABI_VERSION 1

/* By this, libibverbs picks the provider. It lies far beyond Linux's own enum rdma_driver_id. */
#define NOHCA_DRIVER_ID 0x6e6f68

/* Pinning fails with this errno if RLIMIT_MEMLOCK is the reason. Programs get ENOMEM or EPERM. */
#define NOHCA_MEMLOCK_ERRNO EDQUOT

/* The adapter's limits on what the provider sizes. */
struct nohca_ib_limits {
	__u32 max_cq_depth; /* of the ring, which holds one entry less */
	__u32 max_work_depth;
	__u32 max_sges;
	__u32 max_inline;
	__u32 max_message;
	__u32 reserved;
};

/* One page, mapped read-only and shared, in the CPU's byte order. An unplug turns it to zeroes. */
struct nohca_ib_status {
	/*
	 * Not zero while the device lives. Once it is zero the adapter writes nothing more, and
	 * the driver raises one event on every CQ. From then on the req_notify_cq command raises
	 * another, which is how the provider announces the flush completions that it makes.
	 */
	__u32 alive;
	__u32 reserved;
	/* Added to the adapter's clock, gives CLOCK_REALTIME in nanoseconds. */
	__aligned_u64 wall_clock_offset;
};

enum nohca_ib_context_flags {
	/* There is no doorbell page: wake-ups go by NOHCA_IB_METHOD_WAKE. */
	NOHCA_IB_CONTEXT_WAKE_BY_CALL = 1 << 0,
	/* That call is cheap, and runs the adapter: make it for each empty poll and each arming. */
	NOHCA_IB_CONTEXT_POLL_BY_CALL = 1 << 1,
};

struct nohca_ib_alloc_ucontext_resp {
	__aligned_u64 features; /* hw::Feature */
	__aligned_u64 status_mmap_offset;
	__aligned_u64 doorbell_mmap_offset; /* one page, shared; takes a little-endian hw::Wake */
	__u32 flags;
	__u32 interface_version; /* of the rings: hw::interface_version */
	struct nohca_ib_limits limits;
};

struct nohca_ib_query_device_resp {
	__aligned_u64 clock; /* the adapter's, in nanoseconds; 0 if it is dead */
};

/* A depth that is a power of two, or 0 for a QP's missing side; and a stride in bytes. */
struct nohca_ib_ring_shape {
	__u32 depth;
	__u32 stride;
};

/*
 * The provider allocates and zeroes every ring, at an address that is a multiple of 256. The driver
 * pins it, from `address` for as many bytes as its shape takes.
 */

/* The first two are those of hw::CqFlag. */
enum nohca_ib_cq_flags {
	NOHCA_IB_CQ_TIMESTAMPS = 1 << 0,
	NOHCA_IB_CQ_PAYLOAD_IN_ENTRY = 1 << 1,
	/* The CQ holds and reports just the command's cqe, also after a resize. */
	NOHCA_IB_CQ_EXACT_DEPTH = 1 << 16,
};

/* The command's cqe must be below the depth. The driver reports cqe as depth - 1. */
struct nohca_ib_create_cq {
	__aligned_u64 address;
	struct nohca_ib_ring_shape shape;
	__u32 flags;
	__u32 comp_mask;
};

struct nohca_ib_create_cq_resp {
	__u32 cq_number;
	__u32 reserved;
};

/* The new ring of a CQ, or of an SRQ modified with IB_SRQ_MAX_WR. The old one is unpinned. */
struct nohca_ib_resize {
	__aligned_u64 address;
	struct nohca_ib_ring_shape shape;
};

/* The command's max_wr and max_sge give this shape by the rules of queues/sizing.hpp. */
struct nohca_ib_create_srq {
	__aligned_u64 address;
	struct nohca_ib_ring_shape shape;
	__u32 comp_mask;
	__u32 owner; /* XRC and tag matching: comes back in each completion */
};

struct nohca_ib_create_srq_resp {
	__u32 srq_number;
	__u32 reserved;
};

/*
 * The receive ring follows the send ring. The command's capacities give these shapes by the rules
 * of queues/sizing.hpp. An XRC receive QP has no request.
 */
struct nohca_ib_create_qp {
	__aligned_u64 address;
	struct nohca_ib_ring_shape send;
	struct nohca_ib_ring_shape receive;
	__u32 send_owner; /* comes back in each completion of that side */
	__u32 receive_owner;
	__u32 comp_mask;
	__u32 reserved;
	/* With an indirection table: what the Toeplitz hash takes. */
	__aligned_u64 hash_fields; /* hw::HashField */
	__u8 hash_key[40];
};

/* The command's max_wr and max_sge give this shape by the rules of queues/sizing.hpp. */
struct nohca_ib_create_wq {
	__aligned_u64 address;
	struct nohca_ib_ring_shape shape;
	__u32 owner;
	__u32 comp_mask;
};

/* With any ranges, the window must be of type 2, and is an indirect key instead. */
struct nohca_ib_alloc_mw {
	__u32 max_ranges;
	__u32 comp_mask;
};

/* ib_core replaces a RoCE path's hop limit with its IP route's, so it comes again here. */
struct nohca_ib_modify_qp {
	__u8 hop_limit; /* with IB_QP_AV; 0 and 1 keep the route's */
	__u8 reserved[3];
	__u32 max_burst; /* with IB_QP_RATE_LIMIT: in bytes, or 0 for the adapter's choice */
};

struct nohca_ib_create_ah_resp {
	__u8 address_vector[32]; /* an hw::AddressVector, ready for a WQE */
};

/* Ids with bit 12 set belong to the driver: see UVERBS_ID_NS_SHIFT. */
enum nohca_ib_objects {
	NOHCA_IB_OBJECT_DOORBELL = 1U << 12,
	NOHCA_IB_OBJECT_DIAGNOSTICS,
};

enum nohca_ib_dm_methods {
	/* Device memory cannot be mapped. Offsets and lengths are multiples of 4. */
	NOHCA_IB_METHOD_DM_COPY = 1U << 12,
};

struct nohca_ib_dm_copy {
	__aligned_u64 address; /* of the process's buffer */
	__aligned_u64 offset;
	__aligned_u64 length;
	__u32 to_device;
	__u32 reserved;
};

enum nohca_ib_dm_copy_attrs {
	NOHCA_IB_ATTR_DM_COPY_HANDLE = 1U << 12,
	NOHCA_IB_ATTR_DM_COPY_REQUEST, /* in: a nohca_ib_dm_copy */
};

enum nohca_ib_query_context_attrs {
	NOHCA_IB_ATTR_QUERY_CONTEXT_RESP = 1U << 12, /* out: a nohca_ib_alloc_ucontext_resp */
};

enum nohca_ib_doorbell_methods {
	NOHCA_IB_METHOD_WAKE = 1U << 12,
};

enum nohca_ib_wake_attrs {
	NOHCA_IB_ATTR_WAKE_VALUE = 1U << 12, /* in, __u32: an hw::Wake */
};

enum nohca_ib_diagnostics_methods {
	/* Runs a command of hw::is_diagnostic(). Changing faults takes CAP_NET_ADMIN. */
	NOHCA_IB_METHOD_DIAGNOSE = 1U << 12,
};

#define NOHCA_IB_DIAGNOSE_BYTES 248

enum nohca_ib_diagnose_attrs {
	NOHCA_IB_ATTR_DIAGNOSE_OPCODE = 1U << 12, /* in, __u32: an hw::Opcode */
	NOHCA_IB_ATTR_DIAGNOSE_COMMAND, /* in, up to NOHCA_IB_DIAGNOSE_BYTES */
	NOHCA_IB_ATTR_DIAGNOSE_REPLY, /* out: as much of the reply as fits */
};

#endif /* NOHCA_ABI_H */
