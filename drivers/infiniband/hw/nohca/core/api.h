/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The core as C sees it. Numbers are in the CPU's byte order, and states, masks, opcodes and rights
 * have the values of the verbs interface. An int result is 0 or a negative errno. A `request` is
 * the driver's part of a process's command, unchecked; a kernel caller gives NULL.
 */
#ifndef NOHCA_API_H
#define NOHCA_API_H

#include <uapi/rdma/nohca-abi.h>

#include "services.h"

#ifdef __cplusplus
extern "C" {
#endif

struct nohca_core;
struct nohca_core_context;
struct nohca_core_mr;
struct nohca_core_dm;
struct nohca_core_fast_region;
struct nohca_core_cq;
struct nohca_core_srq;
struct nohca_core_qp;

/* What C needs of include/nohca/hw/. api_device.cpp checks each against the original. */

#define NOHCA_PCI_VENDOR 0x1af4
#define NOHCA_PCI_DEVICE 0x10f7
#define NOHCA_REGISTER_BAR 0
#define NOHCA_DOORBELL_BAR 2
#define NOHCA_MAX_VECTORS 32
#define NOHCA_REGISTER_DMA_WIDTH 0x08
#define NOHCA_REGISTER_STATE 0x0c
#define NOHCA_STATE_RESET 0
#define NOHCA_REGISTER_INTERRUPT_STATUS 0x24
#define NOHCA_KERNEL_CONTEXT 0
#define NOHCA_QP_ETHERNET 8
#define NOHCA_STATUS_FLUSHED 5
#define NOHCA_CAUSE_DEVICE_DEAD 0x51
#define NOHCA_NO_VLAN 0xffff
#define NOHCA_WATCH_INTERVAL_MS 250
#define NOHCA_HASH_KEY_BYTES 40
#define NOHCA_MAX_SEGMENTED 65536

enum nohca_event {
    NOHCA_EVENT_COMPLETION,
    NOHCA_EVENT_CQ_ERROR,
    NOHCA_EVENT_QP_ESTABLISHED,
    NOHCA_EVENT_QP_DRAINED,
    NOHCA_EVENT_QP_FATAL,
    NOHCA_EVENT_QP_REQUEST_ERROR,
    NOHCA_EVENT_QP_ACCESS_ERROR,
    NOHCA_EVENT_QP_LAST_WQE,
    NOHCA_EVENT_SRQ_LIMIT,
    NOHCA_EVENT_SRQ_ERROR,
    /* For a QP: its owner is to call nohca_core_serve_page_fault(). */
    NOHCA_EVENT_PAGE_FAULT = 12,
};

enum nohca_opcode {
    NOHCA_OP_WRITE,
    NOHCA_OP_WRITE_IMMEDIATE,
    NOHCA_OP_SEND,
    NOHCA_OP_SEND_IMMEDIATE,
    NOHCA_OP_READ,
    NOHCA_OP_COMPARE_SWAP,
    NOHCA_OP_FETCH_ADD,
    NOHCA_OP_LOCAL_INVALIDATE,
    NOHCA_OP_BIND_WINDOW,
    NOHCA_OP_SEND_INVALIDATE,
    NOHCA_OP_FAST_REGISTER,
    NOHCA_OP_SEGMENT = 14,
    /* Completions only. */
    NOHCA_OP_RECEIVE = 0x80,
    NOHCA_OP_RECEIVE_WRITE_IMMEDIATE,
};

/* The device. */

struct nohca_caps {
    uint64_t flags;
    uint64_t firmware_version;
    uint64_t max_region_size;
    uint64_t page_sizes;
    uint32_t completion_vectors;
    uint32_t max_pds, max_ahs, max_keys, max_fast_pages;
    uint32_t max_cqs, max_cqes, max_qps, max_srqs, max_work_depth;
    uint32_t max_sges, max_inline, max_message, max_reads, max_total_reads;
    uint32_t max_gids, max_groups, max_group_members, max_attachments, max_interface_mtu;
    uint32_t raw_packet_flags, raw_qp_types, max_wqs, max_tables, max_table_size;
    uint32_t clock_khz, max_device_memory;
    uint32_t max_tags, max_tag_sges, max_rendezvous_request, tag_flags;
    uint32_t odp_general, odp_reliable, odp_uc, odp_ud; /* RC and XRC are the reliable ones */
    uint8_t mac[6];
    uint8_t ack_delay;
    bool heartbeat, ethernet;
};

struct nohca_link_rate {
    uint32_t mbps, lanes;
};

/* hw::StandardCounters */
struct nohca_port_counters {
    uint64_t xmit_data, rcv_data, xmit_packets, rcv_packets;
    uint32_t xmit_wait;
    uint16_t xmit_discards, rcv_errors;
    uint8_t rcv_constraint_errors, link_downed;
};

struct nohca_port_attr {
    uint8_t max_mtu, active_mtu, width, speed;
};

struct nohca_port_config {
    uint8_t mac[6];
    bool enabled, promiscuous;
    uint32_t mtu;
    uint32_t ethernet_qp; /* or 0 */
};

int nohca_core_create(struct nohca_host* host, uint32_t vectors, uint8_t page_shift,
                      struct nohca_core** core);
int nohca_core_start(struct nohca_core* core);
void nohca_core_describe(const struct nohca_core* core, struct nohca_caps* caps);
void nohca_core_stop(struct nohca_core* core);
void nohca_core_destroy(struct nohca_core* core);
void nohca_core_interrupt(struct nohca_core* core, uint32_t vector);
void nohca_core_watch(struct nohca_core* core);
/* Whether it has found the heartbeat stopped. */
bool nohca_core_fell_silent(struct nohca_core* core);
void nohca_core_run_deferred(struct nohca_core* core);
void nohca_core_fail_user_qps(struct nohca_core* core);
void nohca_core_declare_dead(struct nohca_core* core, const char* reason);

int nohca_core_read_clock(struct nohca_core* core, uint64_t* now, uint64_t* wall_offset);
uint32_t nohca_core_counter_count(void);
const char* nohca_core_counter_name(uint32_t index);
int nohca_core_read_counters(struct nohca_core* core, uint64_t* values);
int nohca_core_read_port_counters(struct nohca_core* core, struct nohca_port_counters* counters);

int nohca_core_query_port(struct nohca_core* core, bool* link_up, struct nohca_link_rate* rate);
int nohca_core_set_port(struct nohca_core* core, const struct nohca_port_config* config);
void nohca_core_describe_port(const struct nohca_core* core, uint32_t interface_mtu,
                              struct nohca_link_rate rate, struct nohca_port_attr* attr);
int nohca_core_set_gid(struct nohca_core* core, uint32_t index, const uint8_t* gid,
                       const uint8_t* mac, uint16_t vlan);
void nohca_core_clear_gid(struct nohca_core* core, uint32_t index);

int nohca_core_context_create(struct nohca_core* core, uint32_t user, uint32_t process,
                              struct nohca_core_context** context);
void nohca_core_context_destroy(struct nohca_core_context* context);
uint32_t nohca_core_context_number(const struct nohca_core_context* context);
/* Leaves the offsets of its pages, and the flags, to the caller. */
void nohca_core_context_describe(const struct nohca_core_context* context,
                                 struct nohca_ib_alloc_ucontext_resp* response);

int nohca_core_create_pd(struct nohca_core* core, uint32_t context, uint32_t* pd);
void nohca_core_destroy_pd(struct nohca_core* core, uint32_t pd);

/* Diagnostics. */

#define NOHCA_DIAGNOSE_BYTES 248

struct nohca_caller {
    uint32_t context, user, process;
    bool privileged;
};

/* `payload` has NOHCA_DIAGNOSE_BYTES: a command and zeroes, and afterwards the reply and zeroes. */
int nohca_core_diagnose(struct nohca_core* core, const struct nohca_caller* caller, uint32_t opcode,
                        void* payload);

/* Addresses. These never sleep. */

struct nohca_path {
    uint8_t destination[16];
    uint8_t destination_mac[6];
    bool has_grh;
    uint8_t source_index, traffic_class, hop_limit, service_level;
    uint32_t flow_label;
};

struct nohca_address_vector {
    uint8_t bytes[32];
};

/* `context` is NULL for the kernel. */
int nohca_core_ah_create(struct nohca_core* core, struct nohca_core_context* context,
                         const struct nohca_path* path, struct nohca_address_vector* vector);
void nohca_core_ah_destroy(struct nohca_core_context* context);

/* Memory and keys. */

/* For nohca_list_pages(). */
int nohca_core_pages_reserve(struct nohca_core_pages* pages, uint64_t length, uint32_t offset,
                             uint8_t page_shift);
void nohca_core_pages_add(struct nohca_core_pages* pages, uint64_t address);

struct nohca_sge {
    uint64_t address;
    uint32_t length, key;
};

struct nohca_region {
    uint64_t address, length, iova;
    uint32_t pd, access;
    /* With either, `address` is an offset into it. */
    struct nohca_core_dm* dm;
    const int* dmabuf;
};

int nohca_core_mr_create(struct nohca_core* core, const struct nohca_region* region,
                         struct nohca_core_mr** mr, uint32_t* key);
/* Takes the fields that `changes` names, and stores the length and iova that the MR then has. */
int nohca_core_mr_modify(struct nohca_core_mr* mr, uint32_t changes, struct nohca_region* region);
/* Fails only while an MW is bound to it. */
int nohca_core_mr_destroy(struct nohca_core_mr* mr);

/* On-demand paging. All of these may sleep. */

struct nohca_paging_counts {
    uint64_t faults, invalidations, prefetches;
};

/* For a mirror. When it returns, the adapter can no longer touch the pages up to `end`. */
void nohca_core_invalidate(struct nohca_core_paged* paged, uint64_t start, uint64_t end);
/* Takes as long as a page does, so not for a thread that others wait for. The QP may be gone. */
void nohca_core_serve_page_fault(struct nohca_core* core, uint32_t qp);
int nohca_core_advise(struct nohca_core* core, uint32_t pd, uint32_t advice, uint32_t flags,
                      const struct nohca_sge* ranges, uint32_t count);
/* False unless the key is an on-demand MR's. */
bool nohca_core_paging_counts(struct nohca_core* core, uint32_t key,
                              struct nohca_paging_counts* counts);

/* Device memory. It has to outlive its MRs. */

int nohca_core_dm_create(struct nohca_core* core, uint64_t length, uint32_t log_alignment,
                         struct nohca_core_dm** dm);
void nohca_core_dm_destroy(struct nohca_core_dm* dm);
/* Checks a copy, and stores where its bytes are on the device's side. */
int nohca_core_dm_locate(struct nohca_core_dm* dm, const struct nohca_ib_dm_copy* copy,
                         void** bytes);

int nohca_core_create_dma_key(struct nohca_core* core, uint32_t pd, uint32_t access, uint32_t* key);
int nohca_core_create_window(struct nohca_core* core, uint32_t pd, uint32_t type,
                             const struct nohca_ib_alloc_mw* request, uint32_t* key);
int nohca_core_destroy_key(struct nohca_core* core, uint32_t key);

int nohca_core_fast_region_create(struct nohca_core* core, uint32_t pd, uint32_t max_pages,
                                  struct nohca_core_fast_region** region, uint32_t* key);
void nohca_core_fast_region_clear(struct nohca_core_fast_region* region);
int nohca_core_fast_region_add(struct nohca_core_fast_region* region, uint64_t page);
void nohca_core_fast_region_destroy(struct nohca_core_fast_region* region);

/* Queues. The core pins a process's rings, and makes the kernel's. */

struct nohca_cq_config {
    uint32_t entries; /* at least this many; create stores how many */
    uint32_t completion_vector;
    uint32_t context, flags;
};

struct nohca_completion {
    uint64_t id;
    void* qp; /* its owner */
    uint32_t byte_count, source_qp;
    uint32_t immediate; /* the sender's four bytes, or the invalidated key */
    uint8_t opcode, status, cause, service_level;
    bool has_immediate, has_invalidated, is_datagram;
    /* Datagrams only. */
    bool is_ipv4;
    uint8_t source_mac[6];
    uint16_t vlan;
    /* Frames only. */
    bool checksum_ok;
    uint32_t hash;
};

int nohca_core_cq_create(struct nohca_core* core, struct nohca_cq_config* config,
                         const struct nohca_ib_create_cq* request, void* owner,
                         struct nohca_core_cq** cq);
void nohca_core_cq_destroy(struct nohca_core_cq* cq);
uint32_t nohca_core_cq_number(const struct nohca_core_cq* cq);
bool nohca_core_cq_has_timestamps(const struct nohca_core_cq* cq);
/* To at least `entries`, where it stores how many. */
int nohca_core_cq_resize(struct nohca_core_cq* cq, uint32_t* entries,
                         const struct nohca_ib_resize* request);
int nohca_core_cq_moderate(struct nohca_core_cq* cq, uint16_t count, uint16_t period_us);
/* Returns whether completions are waiting already. */
bool nohca_core_cq_arm(struct nohca_core_cq* cq, bool solicited_only);

/* Between a `begin` and its `end`, a spinlock is held. */
void nohca_core_poll_begin(struct nohca_core_cq* cq);
bool nohca_core_poll_next(struct nohca_core_cq* cq, struct nohca_completion* completion);
void nohca_core_poll_end(struct nohca_core_cq* cq);

struct nohca_srq_config {
    uint32_t max_requests; /* at least this many; create stores how many */
    uint32_t max_sges, pd, type;
    uint32_t xrc_domain;      /* a PD of the kernel's context */
    struct nohca_core_cq* cq; /* for XRC and for tag matching */
    uint32_t max_tags;
};

int nohca_core_srq_create(struct nohca_core* core, struct nohca_srq_config* config,
                          const struct nohca_ib_create_srq* request, void* owner,
                          struct nohca_core_srq** srq);
void nohca_core_srq_destroy(struct nohca_core_srq* srq);
uint32_t nohca_core_srq_number(const struct nohca_core_srq* srq);
int nohca_core_srq_modify(struct nohca_core_srq* srq, uint32_t mask, uint32_t max_requests,
                          uint32_t limit, const struct nohca_ib_resize* request);
int nohca_core_srq_query(struct nohca_core_srq* srq, uint32_t* max_requests, uint32_t* max_sges,
                         uint32_t* limit);

void nohca_core_srq_begin(struct nohca_core_srq* srq);
int nohca_core_srq_add(struct nohca_core_srq* srq, uint64_t id, const struct nohca_sge* sges,
                       uint32_t count);
void nohca_core_srq_end(struct nohca_core_srq* srq);

struct nohca_qp_caps {
    uint32_t send_requests, receive_requests, send_sges, receive_sges, inline_bytes;
};

struct nohca_qp_config {
    uint32_t type, pd; /* for an XRC receive QP, its domain */
    struct nohca_core_cq *send_cq, *receive_cq;
    struct nohca_core_srq* srq;
    struct nohca_qp_caps caps; /* at least these; create stores what there is */
    bool signal_all;
    uint32_t flags; /* as in verbs */
    /* Ethernet QPs only. */
    const uint32_t* table; /* the numbers of an indirection table's WQs, or NULL */
    uint32_t table_size;
};

struct nohca_qp_attr {
    struct nohca_path path;
    uint32_t state, current_state, path_mtu, access, port, pkey_index;
    uint32_t remote_qp, qkey, send_psn, receive_psn;
    uint8_t timeout, retry_count, rnr_retry, min_rnr_timer, max_reads_out, max_reads_in;
    bool notify_drained, draining;
    uint32_t rate_limit;
};

struct nohca_send {
    uint64_t id;
    const struct nohca_sge* sges; /* kernel addresses, if the data goes inline */
    uint32_t sge_count;
    uint8_t opcode, flags;
    uint32_t immediate; /* four bytes that nobody reorders */
    uint32_t key;
    uint64_t address;
    union {
        struct {
            uint64_t swap_or_add, compare;
        } atomic;
        struct {
            const struct nohca_core_fast_region* region;
            uint64_t length;
            uint32_t access, page_size;
        } registration;
        uint32_t max_payload; /* of each segment; the SGEs hold the headers too */
    };
    /* Datagram QPs only. */
    const struct nohca_address_vector* path;
    uint32_t remote_qp, qkey;
};

int nohca_core_qp_create(struct nohca_core* core, struct nohca_qp_config* config,
                         const struct nohca_ib_create_qp* request, void* owner,
                         struct nohca_core_qp** qp);
void nohca_core_qp_destroy(struct nohca_core_qp* qp);
uint32_t nohca_core_qp_number(const struct nohca_core_qp* qp);
int nohca_core_qp_modify(struct nohca_core_qp* qp, const struct nohca_qp_attr* attr, uint32_t mask,
                         const struct nohca_ib_modify_qp* request);
int nohca_core_qp_query(struct nohca_core_qp* qp, struct nohca_qp_attr* attr);
int nohca_core_qp_attach(struct nohca_core_qp* qp, const uint8_t* group);
int nohca_core_qp_detach(struct nohca_core_qp* qp, const uint8_t* group);

void nohca_core_send_begin(struct nohca_core_qp* qp);
int nohca_core_send_add(struct nohca_core_qp* qp, const struct nohca_send* request);
void nohca_core_send_end(struct nohca_core_qp* qp);

void nohca_core_receive_begin(struct nohca_core_qp* qp);
int nohca_core_receive_add(struct nohca_core_qp* qp, uint64_t id, const struct nohca_sge* sges,
                           uint32_t count);
void nohca_core_receive_end(struct nohca_core_qp* qp);

/* Ethernet QPs. */

/* An hw::FrameFields: all in network order. */
struct nohca_frame_fields {
    uint8_t destination_mac[6], source_mac[6];
    uint16_t type, vlan;
    uint8_t source[16], destination[16];
    uint32_t flow_label;
    uint16_t source_port, destination_port;
    uint8_t ip_version, protocol, traffic_class, hop_limit;
    uint8_t ip_flags, tagged, transport, reserved;
};

struct nohca_rule {
    struct nohca_frame_fields value, mask;
    uint32_t kind, tag;
    uint16_t priority;
    bool passes, drops;
};

int nohca_core_rule_create(struct nohca_core_qp* qp, const struct nohca_rule* rule,
                           uint32_t* number);
void nohca_core_rule_destroy(struct nohca_core* core, uint32_t number);
/* `table` has QP numbers. */
int nohca_core_qp_spread(struct nohca_core_qp* qp, const uint32_t* table, uint32_t count,
                         const uint8_t* key, uint64_t fields);

/* A receive work queue is an Ethernet QP with no send side, and with states of its own. */

struct nohca_wq_config {
    uint32_t max_requests; /* at least this many; create stores how many */
    uint32_t max_sges, pd, type, flags;
    struct nohca_core_cq* cq;
};

struct nohca_wq_attr {
    uint32_t mask, state, current_state, flags, flags_mask;
};

int nohca_core_wq_create(struct nohca_core* core, struct nohca_wq_config* config,
                         const struct nohca_ib_create_wq* request, void* owner,
                         struct nohca_core_qp** wq);
/* `state` is the one that it last stored, at first RESET. */
int nohca_core_wq_modify(struct nohca_core_qp* wq, const struct nohca_wq_attr* attr,
                         uint32_t* state);

/* The host holds an indirection table. The adapter gets it with each QP that uses it. */
int nohca_core_table_create(struct nohca_core_context* context, uint32_t log_size);
void nohca_core_table_destroy(struct nohca_core_context* context, uint32_t log_size);

#ifdef __cplusplus
}
#endif

#endif /* NOHCA_API_H */
