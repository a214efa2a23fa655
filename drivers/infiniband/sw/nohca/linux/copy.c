// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module's memmove, which moves every payload. The linker sends its calls here. */
#include <linux/string.h>

#include "nohca-probes.h"

#ifdef NOHCA_HAVE_CPUID_HEADER
#include <asm/cpuid/api.h>
#endif

#include "soft.h"

#define BLOCK_WORDS 8
#define BLOCK (BLOCK_WORDS * sizeof(u64))

void *__real_memmove(void *to, const void *from, size_t length);
void *__wrap_memmove(void *to, const void *from, size_t length);

/* QEMU's emulator runs x86's string instructions more slowly than plain loads and stores. */
static bool is_emulated __ro_after_init;

void __init nohca_copy_init(void)
{
#ifdef CONFIG_X86
	u32 leaves, name[3];

	if (!boot_cpu_has(X86_FEATURE_HYPERVISOR))
		return;
	cpuid(0x40000000, &leaves, &name[0], &name[1], &name[2]);
	is_emulated = !memcmp(name, "TCGTCGTCGTCG", sizeof(name));
#endif
}

void *__wrap_memmove(void *to, const void *from, size_t length)
{
	/* A copy that runs forwards would overwrite its own source. */
	bool overlaps = (uintptr_t)to - (uintptr_t)from < length;
	const u64 *source = from;
	u64 *target = to;

	if (!is_emulated || length < 8 * BLOCK || overlaps)
		return __real_memmove(to, from, length);
	for (; length >= BLOCK; length -= BLOCK, source += BLOCK_WORDS, target += BLOCK_WORDS) {
#pragma GCC unroll 8
		for (unsigned int i = 0; i < BLOCK_WORDS; i++)
			WRITE_ONCE(target[i], READ_ONCE(source[i]));
	}
	__real_memmove(target, source, length);
	return to;
}
