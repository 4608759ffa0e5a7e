// SPDX-License-Identifier: MIT OR Apache-2.0
/* /dev/kflame_test: a write runs one command, and a read gives the leaf's count. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "kflame_test.h"

static const struct kft_command {
	const char *name;
	kft_command_fn *run;
} commands[] = {
	{"chain", kft_run_chain},
	{"recurse", kft_run_recurse},
	{"sleep", kft_run_sleep},
	{"timer", kft_run_timer},
	{"irq", kft_run_irq},
	{"work", kft_run_work},
	{"frames", kft_run_frames},
	{"spread", kft_run_spread},
	{"first", kft_run_first},
	{"second", kft_run_second},
	{"respread", kft_run_respread},
	{"typed", kft_run_typed},
	{"edges", kft_run_edges},
	{"message", kft_run_message},
	{"narrow", kft_run_narrow},
	{"many", kft_run_many},
	{"pair", kft_run_pair},
	{"clone", kft_run_clone},
	{"fail", kft_run_fail},
	{"succeed", kft_run_succeed},
	{"toll", kft_run_toll},
	{"wait", kft_run_wait},
	{"release", kft_run_release},
	{"rare", kft_run_rare},
	{"culprit", kft_run_culprit},
	{"beat", kft_run_beat},
	{"inlined", kft_run_inlined},
	{"collide", kft_run_collide},
	{"lookalike", kft_run_lookalike},
	{"jump", kft_run_jump},
	{"split", kft_run_split},
	{"early", kft_run_early},
	{"rust", kft_run_rust},
	{"strings", kft_run_strings},
	{"refuse", kft_run_refuse},
	{"submit", kft_run_submit},
	{"finish", kft_run_finish},
	{"request", kft_run_request},
	{"delayed", kft_run_delayed},
	{"tasklet", kft_run_tasklet},
	{"periodic", kft_run_periodic},
	{"relay", kft_run_relay},
	{"leak", kft_run_leak},
	{"unleak", kft_run_unleak},
	{"churn", kft_run_churn},
	{"allocate", kft_run_allocate},
	{"hog", kft_run_hog},
	{"busyhog", kft_run_busyhog},
	{"writehog", kft_run_writehog},
	{"spinhog", kft_run_spinhog},
	{"contend", kft_run_contend},
};

static const struct kft_command *kft_find_command(const char *name)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i].name, name))
			return &commands[i];
	return NULL;
}

static KFT_FRAME ssize_t kft_write(struct file *file, const char __user *text, size_t len,
				   loff_t *pos)
{
	unsigned int rounds = 1, arg = 0, round;
	const struct kft_command *command;
	char line[64] = "", name[16];

	if (len >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, text, len))
		return -EFAULT;
	if (sscanf(line, "%15s %u %u", name, &rounds, &arg) < 1)
		return -EINVAL;
	command = kft_find_command(name);
	if (!command)
		return -EINVAL;

	for (round = 0; round < rounds; round++) {
		int err = command->run(round, arg);

		if (err)
			return err;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return len;
}

static ssize_t kft_read(struct file *file, char __user *text, size_t len, loff_t *pos)
{
	char line[24];
	int used = scnprintf(line, sizeof(line), "%llu\n", kft_leaf_calls());

	return simple_read_from_buffer(text, len, pos, line, used);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.read = kft_read,
	.write = kft_write,
};

/* Not in debugfs, which lockdown closes. */
static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "kflame_test",
	.fops = &operations,
	.mode = 0600,
};

int kft_control_register(void)
{
	return misc_register(&device);
}

void kft_control_unregister(void)
{
	misc_deregister(&device);
}
