/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Tracepoints for mailbox commands and events. include/nohca/hw/ explains the numbers. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM nohca

#if !defined(NOHCA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define NOHCA_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

/* clang-format off */
TRACE_EVENT(nohca_command,
	TP_PROTO(const struct ib_device *ibdev, u16 opcode, int error, u64 nanoseconds),
	TP_ARGS(ibdev, opcode, error, nanoseconds),
	TP_STRUCT__entry(
		__array(char, device, IB_DEVICE_NAME_MAX)
		__field(u64, nanoseconds)
		__field(int, error)
		__field(u16, opcode)
	),
	TP_fast_assign(
		memcpy(__entry->device, ibdev->name, IB_DEVICE_NAME_MAX);
		__entry->nanoseconds = nanoseconds;
		__entry->error = error;
		__entry->opcode = opcode;
	),
	TP_printk("device=%s opcode=%#x errno=%d ns=%llu", __entry->device, __entry->opcode,
		  __entry->error, __entry->nanoseconds)
);

TRACE_EVENT(nohca_event,
	TP_PROTO(const struct ib_device *ibdev, u32 vector, u8 type, u32 object),
	TP_ARGS(ibdev, vector, type, object),
	TP_STRUCT__entry(
		__array(char, device, IB_DEVICE_NAME_MAX)
		__field(u32, vector)
		__field(u32, object)
		__field(u8, type)
	),
	TP_fast_assign(
		memcpy(__entry->device, ibdev->name, IB_DEVICE_NAME_MAX);
		__entry->vector = vector;
		__entry->object = object;
		__entry->type = type;
	),
	TP_printk("device=%s vector=%u type=%s object=%u", __entry->device, __entry->vector,
		  __print_symbolic(__entry->type,
				   { 0, "completion" }, { 1, "cq_error" }, { 2, "qp_established" },
				   { 3, "qp_drained" }, { 4, "qp_fatal" },
				   { 5, "qp_request_error" }, { 6, "qp_access_error" },
				   { 7, "qp_last_wqe" }, { 8, "srq_limit" }, { 9, "srq_error" },
				   { 10, "port_changed" }, { 11, "device_failed" },
				   { 12, "page_fault" }),
		  __entry->object)
);
/* clang-format on */

#endif /* NOHCA_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
