// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registers the cases with KUnit, and reports for them. */
#include <kunit/test.h>
#include <linux/module.h>

#include "cases.h"
#include "kernel.h"

/* Not kunit_get_current_test(), which knows nothing of a case's interrupt handlers. */
static struct kunit *running;

void nohca_kunit_fail(const char *file, int line, const char *claim, uint64_t found,
		      uint64_t expected)
{
	kunit_set_failure(running);
	kunit_err(running, "%s:%d: %s: found %lld, expected %lld\n", kbasename(file), line, claim,
		  found, expected);
}

void nohca_kunit_skip(const char *reason)
{
	kunit_mark_skipped(running, "%s", reason);
}

static void run(struct kunit *test, void (*body)(void))
{
	const long before = nohca_kunit_allocations();

	running = test;
	body();
	KUNIT_EXPECT_EQ(test, nohca_kunit_allocations(), before);
}

#define DEFINE_CASE(name)                     \
	static void name(struct kunit *test)  \
	{                                     \
		run(test, nohca_case_##name); \
	}
#define LIST_CASE(name) KUNIT_CASE(name),
#define DEFINE_SUITE(suite, CASES)                                                         \
	CASES(DEFINE_CASE)                                                                 \
	static struct kunit_case suite##_cases[] = { CASES(LIST_CASE){} };                 \
	static struct kunit_suite suite = { .name = #suite, .test_cases = suite##_cases }; \
	kunit_test_suite(suite);

NOHCA_SUITES(DEFINE_SUITE)

MODULE_DESCRIPTION("KUnit suites for nohca's driver core");
MODULE_LICENSE("Dual BSD/GPL");
