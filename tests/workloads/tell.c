// SPDX-License-Identifier: GPL-2.0
/* `tell`: sends standard input to /dev/pmccount in one write, prints the reply, exits with errno. */

#include <errno.h>
#include <fcntl.h>

#include "workload.h"

int main(void)
{
	static char text[1 << 17];
	size_t length = fread(text, 1, sizeof(text), stdin);
	int device = open("/dev/pmccount", O_RDWR);
	int status = device < 0 || write(device, text, length) < 0 ? errno : 0;
	ssize_t got;

	/* In small pieces, as any reader may. */
	while ((got = read(device, text, 7)) > 0)
		fwrite(text, 1, got, stdout);
	return status;
}
