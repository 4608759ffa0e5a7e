// SPDX-License-Identifier: MIT OR Apache-2.0
/* `char` pointers to each kind of memory, and one to a device. */
#include <linux/io.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "kflame_test.h"

/* QEMU's serial port on arm64, and its HPET on x86 */
#define DEVICE_ADDRESS (IS_ENABLED(CONFIG_ARM64) ? 0x09000000 : 0xfed00000)

static KFT_FRAME void kft_strings(char *heap, char *stack, const char __iomem *registers)
{
	kft_leaf();
}

KFT_FRAME int kft_run_strings(unsigned int round, unsigned int arg)
{
	char __iomem *registers = ioremap(DEVICE_ADDRESS, PAGE_SIZE);
	char *heap = kstrdup("heap", GFP_KERNEL);
	int err = registers && heap ? 0 : -ENOMEM;
	char stack[] = "stack";

	if (!err)
		kft_strings(heap, stack, registers);
	kfree(heap);
	if (registers)
		iounmap(registers);
	return err;
}
