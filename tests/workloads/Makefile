# The programs that the guests count. scripts/vm builds them, setting CC, ARCH and OUT.

CFLAGS := -O2 -Wall -Wextra -Werror -D_GNU_SOURCE
PROGRAMS := $(basename $(wildcard *.c))

all: $(addprefix $(OUT)/,$(PROGRAMS) known functions-pie functions-shared)

$(OUT)/%: %.c $(wildcard *.h)
	$(CC) $(CFLAGS) -static -pthread -o $@ $<

# Linked as a compiler links it by default, since most of its cycles are the loader's.
$(OUT)/tiny: tiny.c
	$(CC) $(CFLAGS) -o $@ $<

$(OUT)/known: known-$(ARCH).S
	$(CC) -static -nostdlib -o $@ $<

# The same functions in a position-independent program, and in a stripped library.
$(OUT)/functions-pie: functions.c workload.h
	$(CC) $(CFLAGS) -fPIE -pie -o $@ $<

$(OUT)/functions-shared: functions.c workload.h
	$(CC) $(CFLAGS) -fPIC -shared -s -Wl,-Bsymbolic,--defsym=__executable_start=0 -o $(OUT)/libfunctions.so $<
	$(CC) -o $@ -L$(OUT) -lfunctions '-Wl,-rpath,$$ORIGIN'

# The kernel cannot probe Thumb code.
ifeq ($(ARCH),armhf)
$(addprefix $(OUT)/,functions functions-pie functions-shared): CFLAGS += -marm
endif
