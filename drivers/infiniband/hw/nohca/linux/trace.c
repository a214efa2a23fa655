// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The tracepoints, as the core calls them. */
#include "nohca.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

void nohca_trace_command(struct nohca_host *dev, uint16_t opcode, int error, uint64_t nanoseconds)
{
	trace_nohca_command(&dev->ib, opcode, error, nanoseconds);
}

void nohca_trace_event(struct nohca_host *dev, uint32_t vector, uint8_t type, uint32_t object)
{
	trace_nohca_event(&dev->ib, vector, type, object);
}
