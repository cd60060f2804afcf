// SPDX-License-Identifier: GPL-2.0
/*
 * `serve`: runs the tests' scripts. Its input is a line with a script's length and then the script,
 * again and again. For each it prints a line with the status and two lengths, and then the script's
 * output and its errors. A shell would need five more processes each time, which is slow to emulate.
 */

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>

#include "workload.h"

static const char *const names[] = { "/dev/null", "/tmp/out", "/tmp/err" };

static void copy(FILE *from, FILE *to, long length)
{
	static char bytes[1 << 16];

	for (size_t part; length; length -= part) {
		MUST(part = fread(bytes, 1, length < (long)sizeof(bytes) ? (size_t)length : sizeof(bytes), from));
		MUST(fwrite(bytes, 1, part, to) == part);
	}
}

static int run(void)
{
	char *arguments[] = { "sh", "-e", "/tmp/script", NULL };
	posix_spawn_file_actions_t files;
	pid_t shell;
	int status;

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, 0, names[0], O_RDONLY, 0);
	for (int i = 1; i < 3; i++) {
		/* New files each time, since a background process may still have the last ones open. */
		unlink(names[i]);
		posix_spawn_file_actions_addopen(&files, i, names[i], O_WRONLY | O_CREAT, 0644);
	}
	MUST(!posix_spawnp(&shell, "sh", &files, NULL, arguments, environ) && waitpid(shell, &status, 0) == shell);
	posix_spawn_file_actions_destroy(&files);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(void)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		FILE *file = fopen("/tmp/script", "w");
		struct stat sizes[3];

		MUST(file);
		copy(stdin, file, number(line));
		MUST(!fclose(file));
		int status = run();

		MUST(!stat(names[1], &sizes[1]) && !stat(names[2], &sizes[2]));
		printf("%d %ld %ld\n", status, (long)sizes[1].st_size, (long)sizes[2].st_size);
		for (int i = 1; i < 3; i++) {
			MUST(file = fopen(names[i], "r"));
			copy(file, stdout, sizes[i].st_size);
			fclose(file);
		}
		fflush(stdout);
	}
}
