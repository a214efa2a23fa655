// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device's thread, and the ways to wake it. */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/sched.h>

#include "soft.h"

/* Ahead of a process that polls for what this thread produces, without starving it. */
#define NOHCA_THREAD_NICE -5
#define NOHCA_TIMER_SLACK_NS (10 * NSEC_PER_USEC)

static void nohca_thread_sleep(struct nohca_soft *soft, u64 until)
{
	ktime_t expires = ns_to_ktime(until);

	set_current_state(TASK_IDLE);
	if (!READ_ONCE(soft->kicked) && !kthread_should_stop())
		schedule_hrtimeout_range(until == NOHCA_NEVER ? NULL : &expires,
					 NOHCA_TIMER_SLACK_NS, HRTIMER_MODE_ABS);
	__set_current_state(TASK_RUNNING);
}

static int nohca_thread(void *data)
{
	struct nohca_soft *soft = data;

	set_user_nice(current, NOHCA_THREAD_NICE);
	while (!kthread_should_stop()) {
		u64 until;

		/* Pairs with nohca_soft_kick(): work is either found below, or kicks again. */
		smp_store_mb(soft->kicked, false);
		until = nohca_board_run(soft->board);
		if (until)
			nohca_thread_sleep(soft, until);
		cond_resched();
	}
	return 0;
}

int nohca_thread_start(struct nohca_soft *soft, const char *name)
{
	struct task_struct *thread = kthread_create(nohca_thread, soft, "nohca/%s", name);

	if (IS_ERR(thread))
		return PTR_ERR(thread);
	soft->thread = thread;
	wake_up_process(thread);
	return 0;
}

void nohca_thread_stop(struct nohca_soft *soft)
{
	kthread_stop(soft->thread);
}

void nohca_soft_kick(struct nohca_soft *soft)
{
	/* Orders the caller's work before the look at the flag; pairs with nohca_thread(). */
	smp_mb();
	if (READ_ONCE(soft->kicked))
		return;
	WRITE_ONCE(soft->kicked, true);
	wake_up_process(soft->thread);
}

void nohca_thread_wake_queue(struct nohca_soft *soft, u32 wake)
{
	unsigned long flags;

	spin_lock_irqsave(&soft->wakes_lock, flags);
	if (!kfifo_put(&soft->wakes, wake))
		WRITE_ONCE(soft->wakes_overflowed, true);
	spin_unlock_irqrestore(&soft->wakes_lock, flags);
	nohca_soft_kick(soft);
}

enum nohca_soft_wake nohca_soft_next_wake(struct nohca_soft *soft, u32 *wake)
{
	enum nohca_soft_wake result = NOHCA_WAKE_NONE;

	if (kfifo_is_empty(&soft->wakes) && !READ_ONCE(soft->wakes_overflowed))
		return result;

	spin_lock_irq(&soft->wakes_lock);
	if (kfifo_get(&soft->wakes, wake)) {
		result = NOHCA_WAKE_ONE;
	} else if (soft->wakes_overflowed) {
		WRITE_ONCE(soft->wakes_overflowed, false);
		result = NOHCA_WAKE_OVERFLOW;
	}
	spin_unlock_irq(&soft->wakes_lock);
	return result;
}
