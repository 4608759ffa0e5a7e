// Reads a tree of files again and again, until it has had the given seconds of CPU time.
#define _GNU_SOURCE
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned int sum;

static void add_up(const char *bytes, long count)
{
	for (long i = 0; i < count; i += 64)
		sum += bytes[i];
}

static int visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
	static char buffer[4096];
	int file = type == FTW_F ? open(path, O_RDONLY) : -1;
	char *mapped;

	if (file < 0)
		return 0;
	add_up(buffer, read(file, buffer, sizeof(buffer)));
	mapped = mmap(NULL, status->st_size, PROT_READ, MAP_PRIVATE, file, 0);
	if (mapped != MAP_FAILED) {
		add_up(mapped, status->st_size);
		munmap(mapped, status->st_size);
	}
	return close(file);
}

int main(int count, char **words)
{
	while (clock() < atof(words[1]) * CLOCKS_PER_SEC) {
		if (nftw("/usr/include", visit, 16, FTW_PHYS) != 0)
			return 1;
	}
	return 0;
}
