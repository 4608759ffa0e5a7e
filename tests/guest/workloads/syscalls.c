/*
 * Makes a fixed series of system calls, in either x86 ABI, with no C library.
 * It ends by running ./next, if there is one.
 */

#ifdef __x86_64__
#define NR(bits64, bits32) bits64
#else
#define NR(bits64, bits32) bits32
#endif

#define READ NR(0, 3)
#define WRITE NR(1, 4)
#define CLOSE NR(3, 6)
#define LSEEK NR(8, 19)
#define WRITEV NR(20, 146)
#define ACCESS NR(21, 33)
#define EXECVE NR(59, 11)
#define RENAME NR(82, 38)
#define MKDIR NR(83, 39)
#define RMDIR NR(84, 40)
#define UNLINK NR(87, 10)
#define SYMLINK NR(88, 83)
#define READLINK NR(89, 85)
#define GETPRIORITY NR(140, 96)
#define EXIT_GROUP NR(231, 252)
#define OPENAT NR(257, 295)
#define PIPE2 NR(293, 331)
#define ACCESS_32 33
#define SOCKETCALL_32 102

#define AT_FDCWD -100

/* Far enough apart that a fault on one does not map the next. Only the kernel reads them. */
#define COLD __attribute__((aligned(1 << 18))) static const char
COLD cold_path[] = "/cold/path";
COLD cold_program[] = "./next";
COLD cold_argument[] = "cold argument";
COLD cold_end[] __attribute__((used)) = "";

static long call_32(long number, long a, long b, long c, long d)
{
	int result;

	asm volatile("int $0x80"
		     : "=a"(result)
		     : "0"((int)number), "b"(a), "c"(b), "d"(c), "S"(d)
		     : "memory");
	return result;
}

static long call_native(long number, long a, long b, long c, long d)
{
#ifdef __x86_64__
	register long r10 asm("r10") = d;

	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(a), "S"(b), "d"(c), "r"(r10)
		     : "rcx", "r11", "memory");
	return number;
#else
	return call_32(number, a, b, c, d);
#endif
}

#define CALL_4(number, a, b, c, d, ...) call_native(number, (long)a, (long)b, (long)c, (long)d)
#define CALL(...) CALL_4(__VA_ARGS__, 0, 0, 0)

static void use_files(void)
{
	static const char text[] = "one\ttwo\n\0011\"\377 and more than is shown of it";
	long vector[] = {(long)"ab", 2, (long)"cde", 3};
	char buffer[64];
	int pipe[2];
	long fd;

	CALL(MKDIR, "folder", 0750);
	fd = CALL(OPENAT, AT_FDCWD, "folder/file", 02001102, 0640);
	CALL(WRITE, fd, text, sizeof(text));
	CALL(WRITEV, fd, vector, 2);
	CALL(LSEEK, fd, -5, 2);
	CALL(READ, fd, buffer, sizeof(buffer));
	CALL(READ, fd, buffer, sizeof(buffer));
	CALL(CLOSE, fd);
	CALL(CLOSE, fd);
	CALL(RENAME, "folder/file", "folder/\033[2J");
	CALL(SYMLINK, "target", "link");
	CALL(READLINK, "link", buffer, sizeof(buffer));
	CALL(UNLINK, "link");
	CALL(RMDIR, "folder");
	CALL(UNLINK, "folder/\033[2J");
	CALL(RMDIR, "folder");
	CALL(OPENAT, AT_FDCWD, cold_path, 0);
	CALL(ACCESS, 8, 0);
	CALL(PIPE2, pipe, 02000000);
}

/* Through the 32-bit table, whichever kind of program this is. */
static void use_sockets(void)
{
	static unsigned char discard_port[16] = {2, 0, 0, 9, 127, 0, 0, 1};
	static unsigned int args[3] = {2, 2, 0};

	args[0] = call_32(SOCKETCALL_32, 1, (long)args, 0, 0);
	args[1] = (long)discard_port;
	args[2] = sizeof(discard_port);
	call_32(SOCKETCALL_32, 2, (long)args, 0, 0);
	call_32(ACCESS_32, (long)"/by/int80", 4, 0, 0);
	CALL(CLOSE, args[0]);
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
	const char *argv[] = {"next", cold_argument, "last", 0};

	use_files();
	use_sockets();
	CALL(GETPRIORITY, 0, 0);
	/* An exec that finds no file may never touch its arguments, so they would stay cold. */
	if (CALL(ACCESS, "next", 1))
		argv[1] = "warm argument";
	CALL(EXECVE, cold_program, argv, 0);
	CALL(EXIT_GROUP, 0);
}
