// SPDX-License-Identifier: GPL-2.0
/*
 * A library to preload into QEMU. It sometimes pauses a thread in g_free(), as a busy host might.
 *
 * When a guest writes to code, QEMU's notdirty_write() discards the translations of that code and
 * unlocks the page, and only then is the byte stored. The unlocking ends by freeing a small object,
 * so a pause there gives another CPU time to translate the old byte again.
 */

#include <malloc.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* The guest boots undisturbed for this many seconds. */
#define BOOT_TIME 40
/* What glibc's smallest block can hold. */
#define SMALLEST 24

static time_t started;

__attribute__((constructor)) static void note_start(void)
{
	started = time(NULL);
}

void g_free(void *object)
{
	static __thread unsigned int calls;
	int is_small = malloc_usable_size(object) == SMALLEST;

	free(object);
	if (is_small && time(NULL) - started > BOOT_TIME && ++calls % 3 == 0)
		usleep(1000);
}
