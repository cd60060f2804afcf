// SPDX-License-Identifier: GPL-2.0
/*
 * `loiter PORT N`: opens N connections to a port on loopback, prints a line, and waits to be killed.
 * In turn they send nothing, half a request, and a whole request whose answer they never read.
 */

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "workload.h"

int main(int, char **argv)
{
	static const char *const requests[] = { "", "GET /metrics HT", "GET /metrics HTTP/1.1\r\n\r\n" };
	struct sockaddr_in server = { .sin_family = AF_INET,
				      .sin_port = htons(number(argv[1])),
				      .sin_addr = { htonl(INADDR_LOOPBACK) } };

	for (unsigned long i = 0; i < number(argv[2]); i++) {
		int connection = socket(AF_INET, SOCK_STREAM, 0), least = 1;

		MUST(!setsockopt(connection, SOL_SOCKET, SO_RCVBUF, &least, sizeof(least)));
		MUST(!connect(connection, (struct sockaddr *)&server, sizeof(server)));
		MUST(write(connection, requests[i % 3], strlen(requests[i % 3])) >= 0);
	}
	MUST(puts("loitering") >= 0 && !fflush(stdout));
	pause();
}
