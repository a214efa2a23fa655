// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The core's services that need no adapter: memory, locks, time and fault injection. */
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/fault-inject.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

#include "nohca.h"

static_assert(sizeof(spinlock_t) <= sizeof(struct nohca_spinlock));
static_assert(sizeof(struct mutex) <= sizeof(struct nohca_mutex));
static_assert(sizeof(struct completion) <= sizeof(struct nohca_signal));

/* The numbers of nohca::Errno. */
static_assert(EPERM == 1 && ENOENT == 2 && EIO == 5 && EAGAIN == 11 && ENOMEM == 12 &&
	      EFAULT == 14 && EBUSY == 16 && ENODEV == 19 && EINVAL == 22 && EOPNOTSUPP == 95 &&
	      ETIMEDOUT == 110);

static struct lock_class_key lock_classes[NOHCA_LOCK_ROLES] __maybe_unused;

static const char *const lock_names[NOHCA_LOCK_ROLES] __maybe_unused = {
	[NOHCA_LOCK_USERS] = "nohca_users",	[NOHCA_LOCK_OBJECT] = "nohca_object",
	[NOHCA_LOCK_SUBMIT] = "nohca_submit",	[NOHCA_LOCK_DEVICE] = "nohca_device",
	[NOHCA_LOCK_EQ] = "nohca_eq",		[NOHCA_LOCK_SEND] = "nohca_send",
	[NOHCA_LOCK_RECEIVE] = "nohca_receive", [NOHCA_LOCK_CQ] = "nohca_cq",
	[NOHCA_LOCK_ARM] = "nohca_arm",		[NOHCA_LOCK_SRQ] = "nohca_srq",
	[NOHCA_LOCK_OWNERS] = "nohca_owners",	[NOHCA_LOCK_TABLE] = "nohca_table",
	[NOHCA_LOCK_MAILBOX] = "nohca_mailbox", [NOHCA_LOCK_PAGES] = "nohca_pages",
	[NOHCA_LOCK_PAGER] = "nohca_pager",
};

void *nohca_alloc(size_t size)
{
	return kvzalloc(ALIGN(size, 16), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
}

void nohca_free(void *memory)
{
	kvfree(memory);
}

void nohca_spin_init(struct nohca_spinlock *storage, enum nohca_lock_role role)
{
	spinlock_t *lock = (spinlock_t *)storage;

	spin_lock_init(lock);
	lockdep_set_class_and_name(lock, &lock_classes[role], lock_names[role]);
}

unsigned long nohca_spin_lock(struct nohca_spinlock *storage) __acquires(storage)
{
	unsigned long interrupts;

	spin_lock_irqsave((spinlock_t *)storage, interrupts);
	return interrupts;
}

void nohca_spin_unlock(struct nohca_spinlock *storage, unsigned long interrupts) __releases(storage)
{
	spin_unlock_irqrestore((spinlock_t *)storage, interrupts);
}

void nohca_mutex_init(struct nohca_mutex *storage, enum nohca_lock_role role)
{
	struct mutex *mutex = (struct mutex *)storage;

	mutex_init(mutex);
	lockdep_set_class_and_name(mutex, &lock_classes[role], lock_names[role]);
}

void nohca_mutex_lock(struct nohca_mutex *storage)
{
	mutex_lock((struct mutex *)storage);
}

void nohca_mutex_unlock(struct nohca_mutex *storage)
{
	mutex_unlock((struct mutex *)storage);
}

void nohca_signal_init(struct nohca_signal *storage)
{
	init_completion((struct completion *)storage);
}

void nohca_signal_raise(struct nohca_signal *storage)
{
	complete((struct completion *)storage);
}

bool nohca_signal_wait(struct nohca_signal *storage, uint32_t timeout_ms)
{
	struct completion *signal = (struct completion *)storage;

	if (!timeout_ms)
		return try_wait_for_completion(signal);
	return wait_for_completion_timeout(signal, msecs_to_jiffies(timeout_ms));
}

uint64_t nohca_monotonic_ns(void)
{
	return ktime_get_ns();
}

uint64_t nohca_wall_clock_ns(void)
{
	return ktime_get_real_ns();
}

void nohca_relax(void)
{
	/* The adapter may be a thread that needs this very CPU. */
	cond_resched();
	cpu_relax();
}

void nohca_sleep_ms(uint32_t milliseconds)
{
	msleep(milliseconds);
}

/* With no probability, only /proc/PID/fail-nth picks a command. */
bool nohca_should_fail_command(void)
{
#ifdef CONFIG_FAULT_INJECTION
	static struct fault_attr commands = { .require_end = ULONG_MAX };

	return should_fail(&commands, 1);
#else
	return false;
#endif
}
