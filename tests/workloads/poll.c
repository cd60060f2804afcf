// SPDX-License-Identifier: GPL-2.0
/* `poll FILE MILLISECONDS`: says what poll(2), and then a read that does not block, make of FILE. */

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "workload.h"

int main(int, char **argv)
{
	struct pollfd file = { .fd = open(argv[1], O_RDONLY | O_NONBLOCK), .events = POLLIN };
	char text[4096];
	ssize_t got;

	MUST(file.fd >= 0 && poll(&file, 1, number(argv[2])) >= 0);
	got = read(file.fd, text, sizeof(text));
	printf("%s %s\n", file.revents & POLLIN ? "readable" : file.revents ? "hangup" : "timeout",
	       got > 0 ? "data" : !got ? "end" : errno == EAGAIN ? "again" : "error");
}
