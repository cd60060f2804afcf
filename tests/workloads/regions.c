// SPDX-License-Identifier: GPL-2.0
/*
 * Marks regions whose lengths are known.
 *
 *   regions known           empty has 0 instructions, inner 100, outer 10 + inner + 20 + inner,
 *                           and left and right overlap, with 1 + 2 and 2 + 4
 *   regions crowd N TIMES   N threads and N children each go TIMES through busy, which has 100,001
 *   regions restless TIMES  sleeps and moves to another CPU inside nap, which has the same length each time
 *   regions recursive N     enters again N times in itself
 *   regions leaky N         begins leak N times inside outer, which is otherwise 1,000 instructions
 *   regions names NAME...   marks each name, which starts on one page and ends on another that is not mapped in
 *   regions stray           ends a region that it has not begun, and marks a null pointer
 *   regions filtered        marks 10 empty regions, and after 3 has a seccomp filter refuse every prctl
 *   regions freed           ends a region by a name whose memory has been unmapped
 *   regions delegating N    has four threads each execute 2 * N instructions during the region pool
 *   regions pairs N         marks N empty regions
 */

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pmccount/region.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "workload.h"

#define EXECUTE(count) asm volatile(".rept " #count "; nop; .endr")

#if defined(__x86_64__)
#define LOOP() asm volatile("mov $50000, %%eax; 1: dec %%eax; jnz 1b" : : : "rax", "cc")
#elif defined(__aarch64__)
#define LOOP() asm volatile("mov w0, #50000; 1: subs w0, w0, #1; b.ne 1b" : : : "x0", "cc")
#else
#define LOOP() asm volatile("movw r0, #50000; 1: subs r0, r0, #1; bne 1b" : : : "r0", "cc")
#endif

#define MARKED(name, work) do { pmccount_begin(name); work; pmccount_end(name); } while (0)

#define SEPARATE static __attribute__((noinline))

SEPARATE void known(void)
{
	pmccount_begin("empty");
	pmccount_end("empty");
	pmccount_begin("outer");
	EXECUTE(10);
	pmccount_begin("inner");
	EXECUTE(100);
	pmccount_end("inner");
	EXECUTE(20);
	pmccount_begin("inner");
	EXECUTE(100);
	pmccount_end("inner");
	pmccount_end("outer");
	pmccount_begin("left");
	EXECUTE(1);
	pmccount_begin("right");
	EXECUTE(2);
	pmccount_end("left");
	EXECUTE(4);
	pmccount_end("right");
}

SEPARATE void busy(void) { MARKED("busy", LOOP()); }
SEPARATE void pair(void) { MARKED("empty", ); }
SEPARATE void named(const char *name) { MARKED(name, EXECUTE(5)); }

SEPARATE void nap(cpu_set_t *cpus)
{
	MARKED("nap", MUST(usleep(2000) == 0 && sched_setaffinity(0, sizeof(*cpus), cpus) == 0));
}

SEPARATE void recursive(unsigned long n)
{
	MARKED("again", EXECUTE(100); if (n) recursive(n - 1));
}

static void *keep_busy(void *times)
{
	for (unsigned long i = number(times); i--;)
		busy();
	return NULL;
}

static void crowd(unsigned long size, char *times)
{
	pthread_t threads[size];

	for (unsigned long i = 0; i < size; i++)
		if (fork() == 0)
			_exit(keep_busy(times) != NULL);
	for (unsigned long i = 0; i < size; i++)
		threads[i] = start_thread(keep_busy, times);
	for (unsigned long i = 0; i < size; i++)
		MUST(pthread_join(threads[i], NULL) == 0 && wait(NULL) > 0);
}

static void name_across_pages(const char *name)
{
	long page = sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	strcpy(pages + page - 1, name);
	MUST(madvise(pages, 2 * page, MADV_DONTNEED) == 0);
	MARKED("around", named(pages + page - 1));
	MARKED("around", named(pages + page - 1));
}

static void refuse_prctl(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_prctl, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }) == 0);
}

static void *work_for(void *turns)
{
	spin(number(turns));
	return NULL;
}

static void delegate(char *turns)
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		threads[i] = start_thread(work_for, turns);
	for (int i = 0; i < 4; i++)
		MUST(pthread_join(threads[i], NULL) == 0);
}

int main(int, char **argv)
{
	const char *mode = argv[1];
	cpu_set_t cpus;

	errno = 0;
	if (!strcmp(mode, "known")) {
		known();
		MUST(errno == 0);
	} else if (!strcmp(mode, "crowd")) {
		crowd(number(argv[2]), argv[3]);
	} else if (!strcmp(mode, "restless")) {
		for (unsigned long i = number(argv[2]); i--; nap(&cpus)) {
			CPU_ZERO(&cpus);
			CPU_SET(i % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
		}
	} else if (!strcmp(mode, "recursive")) {
		recursive(number(argv[2]));
	} else if (!strcmp(mode, "leaky")) {
		MARKED("outer", for (unsigned long i = number(argv[2]); i--;) pmccount_begin("leak"); EXECUTE(1000));
	} else if (!strcmp(mode, "names")) {
		for (argv += 2; *argv; argv++)
			name_across_pages(*argv);
	} else if (!strcmp(mode, "stray")) {
		pmccount_end("stray");
		named(argv[2]);
	} else if (!strcmp(mode, "filtered")) {
		for (int i = 0; i < 10; i++, pair())
			if (i == 3)
				refuse_prctl();
	} else if (!strcmp(mode, "freed")) {
		char *name = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		strcpy(name, "gone");
		MARKED(name, MUST(munmap(name, 8) == 0));
	} else if (!strcmp(mode, "delegating")) {
		MARKED("pool", delegate(argv[2]));
	} else {
		for (unsigned long i = number(argv[2]); i--;)
			pair();
	}
}
