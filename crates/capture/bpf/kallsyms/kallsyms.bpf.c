/*
 * Writes the lines of /proc/kallsyms that kflame keeps. The file takes three times as long, since
 * the kernel prints each line by a format, and two in three are of no use.
 */
#include "common/kernel.h"
#include "common/shared.h"

#define NAME_BYTES 512
#define MODULE_BYTES 64
#define ADDRESS_DIGITS 16
/* The first four bytes of `__pfx_`, the padding before each function */
#define PFX 0x66705f5f
/* Those of `kprobe_insn_page` and its kin */
#define KPRO 0x6f72706b

struct iterator_context {
	struct {
		void *seq;
	} * meta;
	void *symbol;
};

const volatile struct kallsyms_settings settings SEC(".rodata.kallsyms");

#define MEMBER(type, name) ((type *)(symbol + settings.name))

/* One reader runs the program at a time. */
char line[ADDRESS_DIGITS + NAME_BYTES + MODULE_BYTES + 8] SEC(".data.line")
	__attribute__((aligned(8)));

static __always_inline u64 eight_digits(u32 number)
{
	u64 digits = number;

	digits = (digits | digits << 16) & 0x0000ffff0000ffff;
	digits = (digits | digits << 8) & 0x00ff00ff00ff00ff;
	digits = (digits | digits << 4) & 0x0f0f0f0f0f0f0f0f;
	digits += ((digits + 0x0606060606060606) >> 4 & 0x0101010101010101) * ('a' - '0' - 10);
	return __builtin_bswap64(digits + 0x3030303030303030);
}

static __always_inline u32 four_bytes(const char *text)
{
	const volatile u8 *byte = (const u8 *)text;

	return byte[0] | byte[1] << 8 | byte[2] << 16 | byte[3] << 24;
}

static __always_inline bool is_kept(void *symbol)
{
	u32 start = four_bytes(MEMBER(char, name));
	char type = *MEMBER(char, type) | ('a' - 'A');

	if (type == 't' || type == 'w')
		return start != PFX || MEMBER(char, name)[4] != 'x' || MEMBER(char, name)[5] != '_';
#pragma unroll
	for (int i = 0; i < KEPT_DATA; i++)
		if (start == settings.kept_data[i])
			return true;
	return false;
}

/* At its end the iterator shows the last symbol once more, in the module `__builtin__kprobes`. */
static __always_inline bool is_last_again(void *symbol)
{
	const char *module = MEMBER(char, module_name);

	return module[0] == '_' && module[10] == '_' && module[11] == 'k' &&
	       four_bytes(MEMBER(char, name)) != KPRO;
}

/* It is loaded as an iterator. For that section, libbpf would read all of BTF once more. */
SEC("raw_tp")
int kflame_kallsyms(struct iterator_context *ctx)
{
	void *symbol = ctx->symbol;
	u64 address, end = ADDRESS_DIGITS + 3;
	long bytes;

	if (!symbol || !MEMBER(char, name)[0] || !is_kept(symbol) || is_last_again(symbol))
		return 0;
	address = *MEMBER(int, show_value) ? *MEMBER(u64, value) : 0;
	((u64 *)line)[0] = eight_digits(address >> 32);
	((u64 *)line)[1] = eight_digits(address);
	line[ADDRESS_DIGITS] = line[ADDRESS_DIGITS + 2] = ' ';
	line[ADDRESS_DIGITS + 1] = *MEMBER(char, type);
	if (MEMBER(char, module_name)[0])
		line[ADDRESS_DIGITS + 1] = (*MEMBER(char, type) | ('a' - 'A')) -
					   (*MEMBER(int, exported) ? 'a' - 'A' : 0);
	bytes = bpf_probe_read_kernel_str(line + end, NAME_BYTES, MEMBER(char, name));
	end += (bytes - 1) & (NAME_BYTES - 1);
	if (MEMBER(char, module_name)[0]) {
		line[end++] = '\t';
		line[end++] = '[';
		bytes = bpf_probe_read_kernel_str(line + end, MODULE_BYTES,
						  MEMBER(char, module_name));
		end += (bytes - 1) & (MODULE_BYTES - 1);
		line[end++] = ']';
	}
	line[end++] = '\n';
	bpf_seq_write(ctx->meta->seq, line, end);
	return 0;
}
