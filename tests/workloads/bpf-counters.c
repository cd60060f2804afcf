// SPDX-License-Identifier: GPL-2.0
/*
 * `bpf-counters EVENTS PID PROCESSES COMMAND...`: counts the first EVENTS of four events on CPU 0
 * for PROCESSES processes numbered from PID, while COMMAND runs, and prints the counts.
 *
 * It stands in for `perf stat --bpf-counters`, which Debian's perf is built without, and does the
 * same at each switch: for each event it reads a counter of the CPU, takes the differences, looks
 * the task up in a hash, and adds them to its totals. perf splits that over two programs joined by
 * a trampoline, so this costs a little less than the real thing.
 */

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "workload.h"

#define OP(code_, to, from, offset, value) { code_, to, from, offset, value }
#define MOVE(to, from) OP(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define SET(to, value) OP(BPF_ALU | BPF_MOV | BPF_K, to, 0, 0, value)
#define LOAD(to, from, offset) OP(BPF_LDX | BPF_MEM | BPF_DW, to, from, offset, 0)
#define STORE(to, offset, from) OP(BPF_STX | BPF_MEM | BPF_DW, to, from, offset, 0)
#define MAP(fd) OP(BPF_LD | BPF_IMM | BPF_DW, 1, BPF_PSEUDO_MAP_FD, 0, fd), OP(0, 0, 0, 0, 0)
#define ON_STACK(to, offset) MOVE(to, 10), OP(BPF_ALU64 | BPF_ADD | BPF_K, to, 0, 0, offset)
#define CALL(name) OP(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##name)
#define END SET(0, 0), OP(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
#define GO_ON_IF(test) OP(BPF_JMP | test | BPF_K, 0, 0, 2, 0), END

/* Looks up the key in register 0, and leaves the value's address there. */
#define LOOK_UP(fd) OP(BPF_STX | BPF_MEM | BPF_W, 10, 0, -28, 0), MAP(fd), ON_STACK(2, -28), \
	CALL(map_lookup_elem), GO_ON_IF(BPF_JNE)
/* Word N of a reading is its count, its time enabled or its time running. */
#define DIFFERENCE(n) LOAD(6 + n, 10, -24 + 8 * n), LOAD(1, 0, 8 * n), STORE(0, 8 * n, 6 + n), \
	OP(BPF_ALU64 | BPF_SUB | BPF_X, 6 + n, 1, 0, 0)
#define ACCUMULATE(n) LOAD(1, 0, 8 * n), OP(BPF_ALU64 | BPF_ADD | BPF_X, 1, 6 + n, 0, 0), \
	STORE(0, 8 * n, 1)

enum { PREVIOUS, TOTAL };

static int bpf(int command, union bpf_attr attr)
{
	int result = syscall(SYS_bpf, command, &attr, sizeof(attr));

	MUST(result >= 0);
	return result;
}

static int make_map(int type, int value_size, int entries)
{
	union bpf_attr attr = {};

	attr.map_type = type, attr.key_size = 4, attr.value_size = value_size;
	attr.max_entries = entries;
	return bpf(BPF_MAP_CREATE, attr);
}

static void access_map(int command, int map, uint32_t key, void *value)
{
	union bpf_attr attr = {};

	attr.map_fd = map, attr.key = (uintptr_t)&key, attr.value = (uintptr_t)value;
	bpf(command, attr);
}

/* Returns the map that gets the totals. */
static int count(int event, int filter)
{
	struct perf_event_attr what = {
		.size = sizeof(what),
		.config = event ? PERF_COUNT_HW_INSTRUCTIONS : PERF_COUNT_HW_CPU_CYCLES,
		.exclude_kernel = event == 2,
		.exclude_user = event == 3,
	};
	int counter = syscall(SYS_perf_event_open, &what, -1, 0, -1, 0);
	int counters = make_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 1);
	int readings = make_map(BPF_MAP_TYPE_PERCPU_ARRAY, 24, 2);
	struct bpf_insn program[] = {
		MAP(counters), SET(2, -1), ON_STACK(3, -24), SET(4, 24),
		CALL(perf_event_read_value), GO_ON_IF(BPF_JEQ),
		SET(0, PREVIOUS), LOOK_UP(readings), DIFFERENCE(0), DIFFERENCE(1), DIFFERENCE(2),
		CALL(get_current_pid_tgid), OP(BPF_ALU64 | BPF_RSH | BPF_K, 0, 0, 0, 32),
		LOOK_UP(filter),
		SET(0, TOTAL), LOOK_UP(readings), ACCUMULATE(0), ACCUMULATE(1), ACCUMULATE(2),
		END,
	};
	union bpf_attr load = {}, attach = {};

	MUST(counter >= 0);
	access_map(BPF_MAP_UPDATE_ELEM, counters, 0, &counter);
	load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT, load.license = (uintptr_t)"GPL";
	load.insns = (uintptr_t)program, load.insn_cnt = sizeof(program) / sizeof(*program);
	attach.raw_tracepoint.name = (uintptr_t)"sched_switch";
	attach.raw_tracepoint.prog_fd = bpf(BPF_PROG_LOAD, load);
	bpf(BPF_RAW_TRACEPOINT_OPEN, attach);
	return readings;
}

int main(int, char **argv)
{
	unsigned long events = number(argv[1]), first = number(argv[2]), processes = number(argv[3]);
	int filter = make_map(BPF_MAP_TYPE_HASH, 4, 1024), readings[4];
	static unsigned long long totals[8192][3];

	MUST(events <= 4);
	while (processes--)
		access_map(BPF_MAP_UPDATE_ELEM, filter, first + processes, totals);
	for (unsigned long event = 0; event < events; event++)
		readings[event] = count(event, filter);
	if (!fork()) {
		execvp(argv[4], argv + 4);
		err(127, "%s", argv[4]);
	}
	wait(NULL);
	for (unsigned long event = 0; event < events; event++) {
		access_map(BPF_MAP_LOOKUP_ELEM, readings[event], TOTAL, totals);
		printf("%llu\n", totals[0][0]);
	}
}
