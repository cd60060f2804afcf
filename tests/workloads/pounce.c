// SPDX-License-Identifier: GPL-2.0
/*
 * `pounce N PARAMETERS`: makes N loads that fail after they have created `status`, while another CPU
 * keeps trying to open that file. It prints how often the file was seen, and how often it opened.
 */

#include "control.h"

static _Atomic int is_over;
static int seen, opened;

static void *pounce(void *)
{
	move_to(1);
	while (!is_over) {
		if (access(RESULTS "status", F_OK))
			continue;
		seen++;
		/* The file is never closed. After a failed load that would run freed code. */
		opened += open(RESULTS "status", O_RDONLY) >= 0;
	}
	return NULL;
}

int main(int, char **argv)
{
	int image = open("pmccount.ko", O_RDONLY);
	pthread_t thread = start_thread(pounce, NULL);

	move_to(0);
	for (unsigned long turn = 0; turn < number(argv[1]); turn++)
		MUST(load(image, argv[2]) == ENOSPC);
	is_over = 1;
	pthread_join(thread, NULL);
	printf("%d %d\n", seen, opened);
}
