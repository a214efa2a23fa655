/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The Ethernet interface, and its queues. */
#ifndef NOHCA_NETDEV_H
#define NOHCA_NETDEV_H

#include <linux/ethtool.h>

#include "nohca.h"

#define NOHCA_NET_QUEUES 8U
#define NOHCA_NET_SPREAD 128
#define NOHCA_SEND_SLOTS 128
#define NOHCA_RECEIVE_SLOTS 512
#define NOHCA_NET_SLOTS (NOHCA_SEND_SLOTS + NOHCA_RECEIVE_SLOTS)
#define NOHCA_SLOTS_PER_SEND 8

/* Each has one writer. */
enum nohca_net_count {
	NOHCA_RX_PACKETS,
	NOHCA_RX_BYTES,
	NOHCA_RX_CHECKSUM_OK,
	NOHCA_RX_ERRORS,
	NOHCA_RX_DROPPED,
	NOHCA_TX_PACKETS,
	NOHCA_TX_BYTES,
	NOHCA_TX_SEGMENTED,
	NOHCA_TX_ERRORS,
	NOHCA_TX_DROPPED,
	NOHCA_NET_COUNTS
};

/* One kernel QP that carries whole frames. */
struct nohca_net_queue {
	struct nohca_net *net;
	struct napi_struct napi;
	struct nohca_listener send_listener, receive_listener;
	struct nohca_core_cq *send_cq, *receive_cq;
	struct nohca_core_qp *qp;

	/* The receive slots, then the send slots, packed into as few chunks as they need. */
	struct nohca_dma chunks[NOHCA_NET_SLOTS];
	u32 sent, reaped; /* slots; under the transmit queue's lock */
	unsigned long counts[NOHCA_NET_COUNTS];
};

struct nohca_spread {
	u32 queues[NOHCA_NET_SPREAD];
	u8 key[NOHCA_HASH_KEY_BYTES];
};

struct nohca_net {
	struct nohca_host *dev; /* may be used while netif_device_present() */
	struct nohca_listener qp_listener;
	bool has_pd, has_key;
	u32 pd, key;
	u32 slot_size, slots_per_chunk;

	/* Takes the port's frames and spreads them over the queues. */
	struct nohca_core_qp *spreader;
	struct nohca_spread spread; /* under RTNL; it outlasts a reset */

	u32 queue_count;
	struct nohca_net_queue queues[];
};

/* ethtool.c */
extern const struct ethtool_ops nohca_ethtool_ops;

/* netdev.c */
int nohca_net_spread(struct nohca_net *net, const struct nohca_spread *spread);

/* netqueue.c */
void nohca_net_queue_init(struct net_device *netdev, u32 index);
int nohca_net_queue_create(struct nohca_net *net, u32 index);
void nohca_net_queue_destroy(struct nohca_net_queue *queue);
netdev_tx_t nohca_transmit(struct sk_buff *skb, struct net_device *netdev);

#endif /* NOHCA_NETDEV_H */
