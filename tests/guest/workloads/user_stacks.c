/* Enters the kernel by known call chains. With -DPLUGIN=name it is a library of one function. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's own wrappers keep no frame pointer. */
static inline __attribute__((always_inline)) long enter(long number, long a, long b, long c)
{
#ifdef __aarch64__
	register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c;

	asm volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
	return x0;
#else
	asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return number;
#endif
}

#ifdef PLUGIN

void PLUGIN(void)
{
	enter(SYS_getpriority, 0, 0, 0);
}

#else

static void inner(void)
{
	enter(SYS_getpriority, 0, 0, 0);
}

static void outer(int calls)
{
	while (calls--)
		inner();
}

/* Each path is another sequence of call sites. */
static void branch(int levels, int path)
{
	if (!levels)
		inner();
	else if (path & 1)
		branch(levels - 1, path / 2);
	else
		branch(levels - 1, path / 2);
}

static void load(const char *library, const char *function)
{
	void *handle = dlopen(library, RTLD_NOW);

	((void (*)(void))dlsym(handle, function))();
	dlclose(handle);
}

static int ask(const char *file, const char *text)
{
	return enter(SYS_write, open(file, O_WRONLY), (long)text, strlen(text)) < 0;
}

static void touch(int pages)
{
	char *memory = mmap(0, pages * 4096L, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, pages * 4096L, MADV_NOHUGEPAGE);
	while (pages--)
		memory[pages * 4096L] = 1;
}

static void *churn(void *unused)
{
	for (;;)
		munmap(mmap(0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
	return unused;
}

/* Makes the kernel's tree of mappings deep, and keeps it changing. */
static void crowd(void)
{
	pthread_t thread;

	for (int i = 0; i < 3000; i++)
		mmap(0, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_create(&thread, 0, churn, 0);
}

int main(int count, char **words)
{
	const char *mode = words[1];
	int number = atoi(words[2]);

	if (!strcmp(mode, "crowd"))
		crowd();
	if (!strcmp(mode, "chain") || !strcmp(mode, "crowd"))
		outer(number);
	if (!strcmp(mode, "touch"))
		touch(number);
	if (!strcmp(mode, "branch"))
		for (int path = 0; path < 1 << number; path++)
			branch(number, path);
	if (!strcmp(mode, "load"))
		for (int word = 2; word < count; word += 2)
			load(words[word], words[word + 1]);
	if (!strcmp(mode, "exec")) {
		outer(number);
		execv(words[3], words + 3);
	}
	return !strcmp(mode, "ask") && ask(words[2], words[3]);
}

#endif
