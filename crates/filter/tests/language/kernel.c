/* The types and functions of a made-up kernel. */
#include "numbers.h"

struct pt_regs {
	unsigned long r9, r8, ax, cx, dx, si, di, sp;
};

struct task_struct {
	int pid;
	struct {
		int preempt_count;
	} thread_info;
};

enum state {
	IDLE,
	BUSY = 5,
	BROKEN = -1
};
enum wide {
	FAR = 0x100000000,
	length = 7
};

typedef struct {
	int counter;
} atomic_t;

struct device {
	char name[8];
	const char *label;
	enum state state;
	atomic_t users;
	u8 address[4];
};

struct packet {
	unsigned int len;
	union {
		struct {
			u16 low, high;
		};
		struct device *dev;
	};
	u8 *data;
	struct private *private;
};

struct pair {
	long first, second;
};

struct big {
	long words[3];
};

struct task_struct *current;
struct pt_regs *saved;
enum wide wide;

int receive(struct packet *packet, s8 small, bool flag, char **names)
{
	return 0;
}

void spread(int a, struct pair pair, int b, int c, int d, short stacked)
{
}

struct padded {
	long word __attribute__((aligned(16)));
};

struct wide_bits {
	unsigned __int128 low : 60, high : 60;
};

void by_wide(int before, __int128 wide, int after)
{
}

void by_padded(int before, struct padded padded, int after)
{
}

void by_wide_bits(int before, struct wide_bits bits, int after)
{
}

void *by_memory(int before, struct big big, int after)
{
	return 0;
}

void compute(struct numbers *p, void (*done)(const char *const *, ...), int (*rows)[3])
{
}

typedef void (*btf_trace_sent)(void *, struct packet *, int);
btf_trace_sent handler;

int __traceiter_sent(void *data, struct packet *packet, int len)
{
	return 0;
}
