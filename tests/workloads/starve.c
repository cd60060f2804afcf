// SPDX-License-Identifier: GPL-2.0
/*
 * `starve load|commands|fork|marker|cgroup|member PARAMETERS`: has the kernel fail each allocation of
 * an operation in turn. It prints how often the operation was refused, and how often its result
 * showed that something was lost. It exits with an error on any other wrong outcome.
 */

#include <pmccount/region.h>
#include <sys/stat.h>

#include "control.h"

static int countdown, device, image, kernel_log, refused, invalid;
static const char *parameters;

static void fail_at(unsigned int nth)
{
	MUST(!command(countdown, "%u", nth));
}

/* Tells whether an allocation has been failed. */
static int stop_failing(void)
{
	int has_failed = !after(reread(countdown), "");

	fail_at(0);
	return has_failed;
}

/* Whether the module has logged a refusal since the last call. */
static int has_spoken(void)
{
	char record[8192];
	ssize_t length;
	int found = 0;

	while ((length = read(kernel_log, record, sizeof(record))) > 0)
		found |= record[0] == '3' && memmem(record, length, ";pmccount: ", 11);
	return found;
}

/* The parameters make a target of the first process. */
static int try_load(unsigned int nth)
{
	fail_at(nth);
	int error = load(image, parameters), left = after(reread(countdown), "");

	fail_at(0);
	if (!error) {
		int file = open_result(1);

		MUST(strstr(reread(file), "valid yes") && !close(file) && !unload());
	}
	MUST(access("/dev/pmccount", F_OK) && access(RESULTS, F_OK) && (!left || !error));
	return error ? -1 : left;
}

/* The kernel's loader makes hundreds before the module starts, so this goes from the last. */
static void try_loads(void)
{
	enum { PLENTY = 1000000 };
	int silent = 0;

	MUST((kernel_log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK)) >= 0);
	for (int nth = PLENTY - try_load(PLENTY); nth && silent < 5; nth--) {
		has_spoken();
		if (try_load(nth) >= 0)
			continue;
		silent = has_spoken() ? 0 : silent + 1;
		refused += !silent;
	}
}

static void remove_everything(void)
{
	command(device, "remove 1");
	command(device, "remove all");
	command(device, "trace off");
	int status = open(RESULTS "status", O_RDONLY);

	MUST(strstr(reread(status), "state idle") && !after(reread(status), "\nthreads ") && !close(status));
}

/* A command that is refused must change nothing, so SETUP is only repeated after it has succeeded. */
static void starve_command(const char *setup, const char *starved)
{
	int error = 0;

	for (unsigned int nth = 1, unharmed = 0; unharmed < 2;) {
		MUST(error || !setup || !command(device, "%s", setup));
		fail_at(nth);
		error = command(device, "%s", starved);
		int has_failed = stop_failing();

		MUST((errno = error) == 0 || (has_failed && error == ENOMEM));
		refused += !!error;
		nth += has_failed;
		unharmed = has_failed ? 0 : unharmed + 1;
		if (!error)
			remove_everything();
	}
}

static void try_commands(void)
{
	static const char *const commands[][2] = {
		{ NULL, "add 1" },
		{ "add 1", "probe 1 1 r:0,e:0 /usr/local/bin/known" },
		{ "add 1", "trace on size=1" },
		{ "add 1", "reset 1" },
		{ "add 1", "remove 1" },
		{ "add 1", "pause 1" },
		{ "add 1 start=paused", "resume 1" },
		{ "add 1", "add all irq=split" },
		{ "add all", "reset all" },
		{ "add all", "pause all" },
		{ "add all start=paused", "resume all" },
		{ "add all", "show all.cgroups" },
		{ "add all", "show all.programs" },
		{ "add all", "add 1 regions=1" },
		{ "add 1 regions=1", "probe 1 1 r:0,e:0 /usr/local/bin/known" },
		{ "add 1 regions=1", "show 1.regions" },
	};

	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
		starve_command(commands[i][0], commands[i][1]);
}

static int try_fork(unsigned int nth)
{
	MUST(!command(device, "add %d", getpid()));
	fail_at(nth);
	pid_t child = vfork();

	if (!child)
		_exit(0);
	int has_failed = stop_failing(), file = open_result(getpid());
	char *text;

	MUST(child < 0 || waitpid(child, NULL, 0) == child);
	MUST(text = reread(file));
	refused += child < 0;
	if (strstr(text, "valid no\nreason a thread could not be followed: out of memory"))
		invalid++;
	else
		MUST(strstr(text, "valid yes") && after(text, "\nchildren ") == (child > 0));
	MUST(!close(file) && !command(device, "remove %d", getpid()));
	return has_failed;
}

/* A region is either counted, or its markers are reported as lost. */
static int try_marker(unsigned int nth)
{
	MUST(!command(device, "add %d regions=1", getpid()));
	fail_at(nth);
	pmccount_begin("marked");
	pmccount_end("marked");
	int has_failed = stop_failing();
	char text[1024] = "";

	MUST(!command(device, "show %d.regions", getpid()) && read(device, text, sizeof(text) - 1) > 0);
	if (after(text, "lost yes"))
		invalid++;
	else
		MUST(after(text, "1 yes") == 1);
	MUST(!command(device, "remove %d", getpid()));
	return has_failed;
}

/* A cgroup that this process has worked in either has a row, or the table is not valid. */
static int try_cgroup(unsigned int nth)
{
	static int is_counting;
	int root = open("/sys/fs/cgroup/cgroup.procs", O_WRONLY), inner = -1;

	MUST(is_counting || !command(device, "add all"));
	fail_at(nth);
	int is_made = !mkdir("/sys/fs/cgroup/inner", 0755);
	int has_moved = is_made && (inner = open("/sys/fs/cgroup/inner/cgroup.procs", O_WRONLY)) >= 0 && !command(inner, "0");
	int has_failed = stop_failing(), file = open(RESULTS "all.cgroups", O_RDONLY);
	char *text = reread(file);

	MUST(text);
	if (strstr(text, " no "))
		invalid++;
	else
		MUST(!has_moved || strstr(text, " /inner\n"));
	/* Most failures are the kernel's own, in mkdir. They leave the table as it was, so it is kept. */
	is_counting = !is_made && !strstr(text, " no ");
	MUST(!command(root, "0") && (is_counting || !command(device, "remove all")));
	close(root), close(inner), close(file);
	rmdir("/sys/fs/cgroup/inner");
	return has_failed;
}

static int try_member(unsigned int nth)
{
	MUST(!seteuid(1000));
	fail_at(nth);
	int own = open("/dev/pmccount", O_RDWR);
	int error = own < 0 ? errno : command(own, "add %d owned=1 regions=1 events=cycles:u", getpid());
	int has_failed = stop_failing();

	refused += !!error;
	MUST((errno = error) == 0 || (has_failed && error == ENOMEM));
	close(own);
	MUST(!seteuid(0));
	return has_failed;
}

/* What the kernel has in stock changes the number of allocations, so each one is tried four times. */
static void starve(int (*try)(unsigned int nth))
{
	for (unsigned int nth = 1; try(nth) + try(nth) + try(nth) + try(nth); nth++)
		;
}

static void try_members(void)
{
	/* Root's target keeps the hooks in place, whose allocations `commands` fails. */
	MUST(!command(device, "add 1 regions=1 events=cycles:u"));
	MUST(!chown("/dev/pmccount", 0, 77) && !chmod("/dev/pmccount", 0660) && !setegid(77));
	starve(try_member);
}

static void try_once_loaded(const char *operation)
{
	MUST(!load(image, parameters) && (device = open("/dev/pmccount", O_RDWR)) >= 0);
	if (!strcmp(operation, "commands"))
		try_commands();
	else if (!strcmp(operation, "fork"))
		starve(try_fork);
	else if (!strcmp(operation, "marker"))
		starve(try_marker);
	else if (!strcmp(operation, "cgroup"))
		starve(try_cgroup);
	else if (!strcmp(operation, "member"))
		try_members();
	else
		MUST(!"a known operation");
}

int main(int argc, char **argv)
{
	MUST(argc == 3);
	parameters = argv[2];
	MUST((countdown = open("/proc/self/fail-nth", O_RDWR)) >= 0 && (image = open("pmccount.ko", O_RDONLY)) >= 0);
	if (!strcmp(argv[1], "load"))
		try_loads();
	else
		try_once_loaded(argv[1]);
	printf("%d %d\n", refused, invalid);
}
