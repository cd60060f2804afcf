// SPDX-License-Identifier: GPL-2.0
/*
 * `starve load|commands|fork PARAMETERS`: has the kernel fail the first allocation of an operation,
 * then the second, and so on until none is left. It prints how often the operation was refused, and
 * how often its result was `valid no`. It fails at any other outcome that is not right.
 */

#include "control.h"

static int countdown, device, image, refused, invalid;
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

/* The parameters make a target of the first process. */
static int try_load(unsigned int nth)
{
	fail_at(nth);
	int error = load(image, parameters), has_failed = stop_failing();

	refused += !!error;
	if (!error) {
		int file = open_result(1);

		MUST(strstr(reread(file), "valid yes") && !close(file) && !unload());
	}
	MUST(access("/dev/pmccount", F_OK) && access(RESULTS, F_OK) && (has_failed || !error));
	return has_failed;
}

static int try_commands(unsigned int nth)
{
	static const char *const commands[] = { "add 1", "trace on size=1", "add all", "reset 1", "reset all" };
	int error = 0, has_failed, status;

	fail_at(nth);
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands) && !error; i++)
		error = command(device, "%s", commands[i]);
	has_failed = stop_failing();
	refused += !!error;
	MUST((errno = error) == 0 || (has_failed && error == ENOMEM));
	command(device, "remove 1");
	command(device, "remove all");
	command(device, "trace off");
	status = open(RESULTS "status", O_RDONLY);
	MUST(strstr(reread(status), "state idle") && !after(reread(status), "\nthreads ") && !close(status));
	return has_failed;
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

int main(int, char **argv)
{
	int (*try)(unsigned int) = !strcmp(argv[1], "load") ? try_load : !strcmp(argv[1], "fork") ? try_fork : try_commands;

	parameters = argv[2];
	MUST((countdown = open("/proc/self/fail-nth", O_RDWR)) >= 0 && (image = open("pmccount.ko", O_RDONLY)) >= 0);
	if (try != try_load)
		MUST(!load(image, parameters) && (device = open("/dev/pmccount", O_RDWR)) >= 0);
	for (unsigned int nth = 1; try(nth); nth++)
		;
	printf("%d %d\n", refused, invalid);
}
