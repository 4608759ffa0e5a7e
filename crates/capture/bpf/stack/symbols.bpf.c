/* Looks up the few addresses that unwinding needs, which is quicker than reading /proc/kallsyms. */
#include "common/kernel.h"
#include "common/shared.h"

struct kernel_symbols found SEC(".data.found");

#define ADDRESS_OF(symbol)                                                                         \
	({                                                                                         \
		static const char name[] = symbol;                                                 \
		u64 address = 0;                                                                   \
                                                                                                   \
		bpf_kallsyms_lookup_name(name, sizeof(name), 0, &address);                         \
		address;                                                                           \
	})

SEC("syscall")
int kflame_symbols(void *ctx)
{
	u64 header = ADDRESS_OF("__start_orc_header");

	found.graph_trampoline = ADDRESS_OF("return_to_handler");
	found.return_probe_trampoline =
		ADDRESS_OF("arch_rethook_trampoline") ?: ADDRESS_OF("__kretprobe_trampoline");
	found.orc_ips = ADDRESS_OF("__start_orc_unwind_ip");
	found.orc_ips_end = ADDRESS_OF("__stop_orc_unwind_ip");
	found.orc_entries = ADDRESS_OF("__start_orc_unwind");
	found.modules = ADDRESS_OF("modules");
	if (header)
		bpf_probe_read_kernel(&found.orc_hash, sizeof(found.orc_hash), (void *)header);
	return 0;
}
