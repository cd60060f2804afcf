/* SPDX-License-Identifier: GPL-2.0 */
/* Helpers that load the module, send it commands and read its files. */

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "workload.h"

#define RESULTS "/sys/kernel/debug/pmccount/"

/* Sends a command, and returns 0 or its errno. */
static inline __attribute__((format(printf, 2, 3))) int command(int device, const char *format, ...)
{
	char text[256];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return write(device, text, length) < 0 ? errno : 0;
}

/* Returns the current text of an open file, or NULL. The next call overwrites it. */
static inline char *reread(int file)
{
	static char text[1 << 20];
	ssize_t length = pread(file, text, sizeof(text) - 1, 0);

	text[length < 0 ? 0 : length] = 0;
	return length < 0 ? NULL : text;
}

/* Returns the number after the first KEY in TEXT. */
static inline unsigned long long after(const char *text, const char *key)
{
	MUST(text && strstr(text, key));
	return strtoull(strstr(text, key) + strlen(key), NULL, 10);
}

static inline int open_result(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof(path), RESULTS "%d", pid);
	return open(path, O_RDONLY);
}

/* Loads pmccount.ko, and returns 0 or the errno. */
static inline int load(int image, const char *parameters)
{
	return lseek(image, 0, SEEK_SET) || syscall(SYS_finit_module, image, parameters, 0) ? errno : 0;
}

static inline int unload(void)
{
	return syscall(SYS_delete_module, "pmccount", O_NONBLOCK) ? errno : 0;
}
