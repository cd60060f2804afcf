# The programs that the guests count. scripts/vm builds them, setting CC, ARCH and OUT.

CFLAGS := -O2 -Wall -Wextra -Werror -D_GNU_SOURCE
PROGRAMS := $(basename $(wildcard *.c))

all: $(addprefix $(OUT)/,$(PROGRAMS) known)

$(OUT)/%: %.c $(wildcard *.h)
	$(CC) $(CFLAGS) -static -pthread -o $@ $<

# Linked as a compiler links it by default, since most of its cycles are the loader's.
$(OUT)/tiny: tiny.c
	$(CC) $(CFLAGS) -o $@ $<

$(OUT)/known: known-$(ARCH).S
	$(CC) -static -nostdlib -o $@ $<

# The kernel cannot probe Thumb code.
ifeq ($(ARCH),armhf)
$(OUT)/functions: CFLAGS += -marm
endif
