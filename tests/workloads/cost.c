// SPDX-License-Identifier: GPL-2.0
/*
 * Measures one operation many times, and prints its usual cost: "COST PMU_READS PMU_WRITES UNIT".
 *
 *   cost switch BEFORE AFTER   a switch in a pipe ping-pong. The shell commands run before and
 *                              after the partner is forked, with the two PIDs in $PID and $PARTNER.
 *   cost fork COMMAND          a fork, an exit and a wait
 *   cost thread COMMAND        a thread's start, end and join
 *   cost lives COMMAND         the same over many threads, with the work that is put off until later
 *   cost read FILE             a read of FILE from its start
 *   cost drain FILE            reads of the whole of FILE
 *   cost run COMMAND           a shell command
 *   cost write FILE TEXT       a write of TEXT to FILE
 *   cost region COMMAND        a region's begin and end, after the shell command
 *   cost group EVENTS          two reads of a perf group of up to 4 events
 *   cost rdpmc 1               two reads of the first of those from user mode, as perf_event.h describes
 *
 * SAMPLES in the environment sets fewer than 500 tries. UNDO is a shell command: the same processes
 * then run it and measure again, and the difference is printed.
 *
 * Under `scripts/vm --meter` the cost is in instructions. Anywhere else it is in cycles: the time,
 * divided by that of one step of a chain of dependent operations.
 */

#include <fcntl.h>
#include <linux/perf_event.h>
#include <pmccount/region.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "workload.h"

enum { COST, READS, WRITES, FIGURES, SAMPLES = 500 };

/* Asks the meter, with an instruction that otherwise does nothing. */
static inline void ask(unsigned long figures[FIGURES])
{
#if defined(__x86_64__)
	figures[COST] = figures[READS] = figures[WRITES] = 0;
	asm volatile("nopl 0x3f434d50(%%rax)"
		     : "+a"(figures[COST]), "+c"(figures[READS]), "+d"(figures[WRITES]));
#elif defined(__aarch64__)
	register unsigned long x0 asm("x0") = 0, x1 asm("x1") = 0, x2 asm("x2") = 0;

	asm volatile("movz xzr, #0x504d" : "+r"(x0), "+r"(x1), "+r"(x2));
	figures[COST] = x0, figures[READS] = x1, figures[WRITES] = x2;
#else
	figures[COST] = figures[READS] = figures[WRITES] = 0;
#endif
}

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double cycle_time(void)
{
	enum { TURNS = 100000, STEPS = 64 };
	double least = 1e9;

	for (int try = 0; try < 20; try++) {
		double start = nanoseconds(), time;
		unsigned long value = try, other = 1;

		asm("" : "+r"(other));
		for (int turn = 0; turn < TURNS; turn++)
#pragma GCC unroll 64
			for (int step = 0; step < STEPS; step++)
				asm volatile("" : "=r"(value) : "0"(value ^ other));
		time = (nanoseconds() - start) / TURNS / STEPS;
		least = time < least ? time : least;
	}
	return least;
}

static int by_cost(const void *left, const void *right)
{
	double difference = ((const double *)left)[COST] - ((const double *)right)[COST];

	return (difference > 0) - (difference < 0);
}

/* Leaves in USUAL the figures of the call of OPERATION that PERCENT are below, and gives their unit. */
static const char *sample_usual(void (*operation)(void), int percent, double usual[FIGURES])
{
	static double samples[SAMPLES][FIGURES];
	unsigned long before[FIGURES], after[FIGURES];
	double cycle;
	int calls, wanted = getenv("SAMPLES") ? number(getenv("SAMPLES")) : SAMPLES;

	ask(before);
	cycle = before[COST] ? 0 : cycle_time();
	calls = cycle ? 20 : 1;
	MUST(0 < wanted && wanted <= SAMPLES);
	for (int sample = 0; sample < wanted; sample++) {
		double *got = samples[sample];

		/* A switch takes longer while any other task waits to run, so let them. */
		if (sample % 50 == 0)
			usleep(20000);
		double start = cycle ? nanoseconds() : 0;

		ask(before);
		for (int call = 0; call < calls; call++)
			operation();
		ask(after);
		for (int figure = 0; figure < FIGURES; figure++)
			got[figure] = (double)(after[figure] - before[figure]) / calls;
		if (cycle)
			got[COST] = (nanoseconds() - start) / cycle / calls;
	}
	qsort(samples, wanted, sizeof(*samples), by_cost);
	memcpy(usual, samples[wanted * percent / 100], sizeof(*samples));
	return cycle ? "cycles" : "instructions";
}

/*
 * Interrupts only add, so a long operation's cost is its least. Few reach a switch, but on x86 the
 * kernel takes a shorter way through some, which would be mistaken for a tool's doing. A fork finds the
 * allocators in many states, so its least is a matter of luck.
 */
enum { LEAST = 0, LOW = 16, MEDIAN = 50 };

/* The real-time class takes the same path at every switch, and the fair class does not. */
static void be_real_time(int policy)
{
	struct sched_param priority = { .sched_priority = 1 };

	MUST(sched_setscheduler(0, policy, &priority) == 0);
}

/* One call of OPERATION is EACH of what is being measured. */
static void measure(void (*operation)(void), int each, int percent)
{
	double with[FIGURES], without[FIGURES] = {};
	const char *unit = sample_usual(operation, percent, with);

	if (getenv("UNDO")) {
		int policy = sched_getscheduler(0);

		/* A real-time shell could keep what it is waiting for off the CPU. */
		if (policy == SCHED_FIFO)
			be_real_time(policy | SCHED_RESET_ON_FORK);
		MUST(system(getenv("UNDO")) == 0);
		if (policy == SCHED_FIFO)
			be_real_time(policy);
		sample_usual(operation, percent, without);
	}
	for (int figure = 0; figure < FIGURES; figure++)
		printf("%.1f ", (with[figure] - without[figure]) / each);
	puts(unit);
}

static int there[2], back[2], file;
static char text[4096];

static void round_trip(void)
{
	MUST(write(there[1], text, 1) == 1 && read(back[0], text, 1) == 1);
}

static void fork_and_exit(void)
{
	pid_t child = vfork();

	if (!child)
		_exit(0);
	MUST(waitpid(child, NULL, 0) == child);
}

enum { LIVES = 1000 };

static void many_lives(void)
{
	for (int life = 0; life < LIVES; life++)
		start_and_join();
	usleep(400000);
}

static void read_file(void)
{
	MUST(pread(file, text, sizeof(text), 0) > 0);
}

static void drain_file(void)
{
	static char whole[1 << 20];

	MUST(!lseek(file, 0, SEEK_SET));
	while (read(file, whole, sizeof(whole)) > 0)
		;
}

static void run_command(void)
{
	MUST(system(text) == 0);
}

static void write_file(void)
{
	MUST(pwrite(file, text, strlen(text), 0) > 0);
}

static void mark_region(void)
{
	pmccount_begin("parse");
	pmccount_end("parse");
}

static void read_group_twice(void)
{
	MUST(read(file, text, sizeof(text)) > 0 && read(file, text, sizeof(text)) > 0);
}

static volatile struct perf_event_mmap_page *page;

static inline unsigned long read_counter(unsigned int index)
{
	unsigned long value = 0;

#if defined(__x86_64__)
	value = __builtin_ia32_rdpmc(index);
#elif defined(__aarch64__)
	if (index == 31)
		asm volatile("mrs %0, pmccntr_el0" : "=r"(value));
	else
		asm volatile("msr pmselr_el0, %1; isb; mrs %0, pmxevcntr_el0" : "=r"(value) : "r"((long)index));
#endif
	(void)index;
	return value;
}

static inline long long read_in_user_mode(void)
{
	unsigned int sequence, index, shift;
	long long count;

	do {
		sequence = page->lock, index = page->index, shift = 64 - page->pmc_width;
		count = page->offset;
		if (index)
			count += (long long)((unsigned long long)read_counter(index - 1) << shift) >> shift;
	} while (page->lock != sequence);
	return count;
}

static void read_twice_in_user_mode(void)
{
	static volatile long long difference;
	long long first = read_in_user_mode();

	difference = read_in_user_mode() - first;
	(void)difference;
}

/* Opens the first COUNT of the events that cases.sh calls FOUR, for the calling thread. */
static void open_group(unsigned long count, unsigned long config1)
{
	file = -1;
	for (unsigned long index = 0; index < count; index++) {
		struct perf_event_attr event = {
			.size = sizeof(event),
			.config = index ? PERF_COUNT_HW_INSTRUCTIONS : PERF_COUNT_HW_CPU_CYCLES,
			.config1 = config1,
			.read_format = PERF_FORMAT_GROUP,
			.exclude_kernel = index == 2,
			.exclude_user = index == 3,
		};
		int opened = syscall(SYS_perf_event_open, &event, 0, -1, file, 0);

		MUST(opened >= 0);
		file = index ? file : opened;
	}
}

static void ping_pong(char **commands)
{
	pid_t partner;

	MUST(system(commands[0]) == 0);
	be_real_time(SCHED_FIFO);
	MUST(pipe(there) == 0 && pipe(back) == 0 && (partner = fork()) >= 0);
	if (!partner)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (!partner)
		MUST(read(there[0], text, 1) == 1 && write(back[1], text, 1) == 1);
	be_real_time(SCHED_FIFO | SCHED_RESET_ON_FORK);
	snprintf(text, sizeof(text), "%d", partner);
	setenv("PARTNER", text, 1);
	/* A fork would keep perf from treating the two as one family. */
	MUST(!*commands[1] || system(commands[1]) == 0);
	measure(round_trip, 2, LOW);
}

int main(int count, char **argv)
{
	MUST(count > 2);
	move_to(0);
	snprintf(text, sizeof(text), "%d", getpid());
	setenv("PID", text, 1);
	if (!strcmp(argv[1], "switch") && count == 4) {
		ping_pong(argv + 2);
	} else if (!strcmp(argv[1], "fork") || !strcmp(argv[1], "thread")) {
		MUST(system(argv[2]) == 0);
		be_real_time(SCHED_FIFO);
		measure(strcmp(argv[1], "fork") ? start_and_join : fork_and_exit, 1, MEDIAN);
	} else if (!strcmp(argv[1], "region")) {
		MUST(system(argv[2]) == 0);
		measure(mark_region, 1, LOW);
	} else if (!strcmp(argv[1], "group")) {
		open_group(number(argv[2]), 0);
		measure(read_group_twice, 1, LOW);
	} else if (!strcmp(argv[1], "rdpmc")) {
		/* On arm64, bit 1 asks for access from user mode. */
		open_group(1, access("/proc/sys/kernel/perf_user_access", F_OK) ? 0 : 2);
		page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, file, 0);
		MUST(page != MAP_FAILED && page->cap_user_rdpmc);
		measure(read_twice_in_user_mode, 1, LOW);
	} else if (!strcmp(argv[1], "lives")) {
		MUST(system(argv[2]) == 0);
		be_real_time(SCHED_FIFO);
		measure(many_lives, LIVES, LEAST);
	} else if (!strcmp(argv[1], "run")) {
		snprintf(text, sizeof(text), "%s", argv[2]);
		measure(run_command, 1, LEAST);
	} else if (!strcmp(argv[1], "read") || !strcmp(argv[1], "drain")) {
		MUST((file = open(argv[2], O_RDONLY)) >= 0);
		measure(strcmp(argv[1], "read") ? drain_file : read_file, 1, LEAST);
	} else {
		MUST(count == 4 && (file = open(argv[2], O_WRONLY)) >= 0);
		snprintf(text, sizeof(text), "%s", argv[3]);
		measure(write_file, 1, LEAST);
	}
}
