// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Flow steering: from a list of specifications to one of the adapter's rules. */
#include <net/ip.h>

#include "nohca.h"

struct nohca_flow_rule {
	struct ib_flow ib;
	u32 number;
};

static void read_ethernet(struct nohca_frame_fields *to, const struct ib_flow_eth_filter *from)
{
	memcpy(to->destination_mac, from->dst_mac, ETH_ALEN);
	memcpy(to->source_mac, from->src_mac, ETH_ALEN);
	to->type = (__force u16)from->ether_type;
	to->vlan = (__force u16)from->vlan_tag;
}

static void read_ipv4(struct nohca_frame_fields *to, const struct ib_flow_ipv4_filter *from)
{
	memcpy(to->source + 12, &from->src_ip, sizeof(from->src_ip));
	memcpy(to->destination + 12, &from->dst_ip, sizeof(from->dst_ip));
	to->protocol = from->proto;
	to->traffic_class = from->tos;
	to->hop_limit = from->ttl;
	/* Verbs has these two in the order of the wire's bits, first to last. */
	to->ip_flags = (from->flags & IB_IPV4_DONT_FRAG ? IP_DF >> 13 : 0) |
		       (from->flags & IB_IPV4_MORE_FRAG ? IP_MF >> 13 : 0);
}

static void read_ipv6(struct nohca_frame_fields *to, const struct ib_flow_ipv6_filter *from)
{
	memcpy(to->source, from->src_ip, sizeof(to->source));
	memcpy(to->destination, from->dst_ip, sizeof(to->destination));
	to->flow_label = (__force u32)from->flow_label;
	to->protocol = from->next_hdr;
	to->traffic_class = from->traffic_class;
	to->hop_limit = from->hop_limit;
}

static void read_ports(struct nohca_frame_fields *to, const struct ib_flow_tcp_udp_filter *from)
{
	to->source_port = (__force u16)from->src_port;
	to->destination_port = (__force u16)from->dst_port;
}

/* A layer can be given once. */
static int require(u8 *value, u8 *mask, u8 wanted)
{
	if (*mask)
		return -EINVAL;
	*value = wanted;
	*mask = U8_MAX;
	return 0;
}

static int read_spec(struct nohca_rule *rule, const union ib_flow_spec *spec)
{
	switch (spec->type) {
	case IB_FLOW_SPEC_ETH:
		read_ethernet(&rule->value, &spec->eth.val);
		read_ethernet(&rule->mask, &spec->eth.mask);
		return 0;
	case IB_FLOW_SPEC_IPV4:
		read_ipv4(&rule->value, &spec->ipv4.val);
		read_ipv4(&rule->mask, &spec->ipv4.mask);
		return require(&rule->value.ip_version, &rule->mask.ip_version, 4);
	case IB_FLOW_SPEC_IPV6:
		read_ipv6(&rule->value, &spec->ipv6.val);
		read_ipv6(&rule->mask, &spec->ipv6.mask);
		return require(&rule->value.ip_version, &rule->mask.ip_version, 6);
	case IB_FLOW_SPEC_TCP:
	case IB_FLOW_SPEC_UDP:
		read_ports(&rule->value, &spec->tcp_udp.val);
		read_ports(&rule->mask, &spec->tcp_udp.mask);
		return require(&rule->value.transport, &rule->mask.transport,
			       spec->type == IB_FLOW_SPEC_TCP ? IPPROTO_TCP : IPPROTO_UDP);
	case IB_FLOW_SPEC_ACTION_TAG:
		rule->tag = spec->flow_tag.tag_id;
		return 0;
	case IB_FLOW_SPEC_ACTION_DROP:
		rule->drops = true;
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static struct ib_flow *nohca_create_flow(struct ib_qp *qp, struct ib_flow_attr *attr,
					 struct ib_udata *udata)
{
	struct nohca_rule rule = {
		.kind = attr->type,
		.priority = attr->priority,
		.passes = attr->flags & IB_FLOW_ATTR_FLAGS_DONT_TRAP,
	};
	const union ib_flow_spec *spec = attr->flows;
	int err = nohca_no_request(udata), i;
	struct nohca_flow_rule *flow;

	if (attr->flags & ~IB_FLOW_ATTR_FLAGS_DONT_TRAP)
		return ERR_PTR(-EOPNOTSUPP);
	for (i = 0; !err && i < attr->num_of_specs; i++) {
		err = read_spec(&rule, spec);
		spec = (const void *)spec + spec->size;
	}
	if (err)
		return ERR_PTR(err);

	flow = kzalloc(sizeof(*flow), GFP_KERNEL_ACCOUNT);
	if (!flow)
		return ERR_PTR(-ENOMEM);
	err = nohca_core_rule_create(to_nohca_qp(qp)->core, &rule, &flow->number);
	if (err) {
		kfree(flow);
		return ERR_PTR(err);
	}
	return &flow->ib;
}

static int nohca_destroy_flow(struct ib_flow *ibflow)
{
	struct nohca_flow_rule *flow = container_of(ibflow, struct nohca_flow_rule, ib);

	nohca_core_rule_destroy(nohca_core_of(ibflow->device), flow->number);
	kfree(flow);
	return 0;
}

const struct ib_device_ops nohca_flow_ops = {
	.create_flow = nohca_create_flow,
	.destroy_flow = nohca_destroy_flow,
};
