/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the test cases need of the kernel, besides the core's services. */
#ifndef NOHCA_KUNIT_KERNEL_H
#define NOHCA_KUNIT_KERNEL_H

#include "drivers/infiniband/hw/nohca/core/services.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fails the running case, which goes on. */
void nohca_kunit_fail(const char *file, int line, const char *claim, uint64_t found,
		      uint64_t expected);
void nohca_kunit_skip(const char *reason);

/* Zeroed pages in a row. A case fails if it leaves these, or nohca_alloc's memory, behind. */
void *nohca_kunit_alloc_pages(size_t size);
void nohca_kunit_free_pages(void *memory, size_t size);
long nohca_kunit_allocations(void);

/* Complains in atomic context. */
void nohca_kunit_might_sleep(void);
void nohca_kunit_busy_wait_ms(uint32_t milliseconds);

/* Has another CPU call `handler` in an interrupt, and does not wait. False if there is none. */
bool nohca_kunit_interrupt_elsewhere(void (*handler)(void *), void *argument);

#ifdef __cplusplus
}
#endif

#endif /* NOHCA_KUNIT_KERNEL_H */
