# The programs that the guests count. scripts/vm builds them, setting CC, ARCH, RUST_TARGET and OUT.

CFLAGS := -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -I../../include
RUSTC = rustc --edition 2021 --target $(RUST_TARGET) -Clinker=$(CC) -O -Cstrip=debuginfo -Dwarnings
PROGRAMS := $(basename $(wildcard *.c))

all: $(addprefix $(OUT)/,$(PROGRAMS) known functions-pie functions-shared guards harness)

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

# Besides the program with its DWARF, these are one that has been rebuilt, one with a link to its debug
# file, and one with only a build ID.
$(OUT)/copies: copies.c
	$(CC) $(CFLAGS) -O3 -g -Wl,--build-id=0xabcdef0123456789 -o $@ $<
	$(CC) $(CFLAGS) -O3 -DSHIFTED -o $@-shifted $<
	$(CC:gcc=objcopy) --only-keep-debug --compress-debug-sections $@ $@.debug
	$(CC:gcc=objcopy) --strip-all $@ $@-bare
	$(CC:gcc=objcopy) --strip-all --add-gnu-debuglink=$@.debug $@ $@-linked

# The users of the region crate, one of which is its example.
CRATE := $(OUT)/libpmccount_region.rlib
.INTERMEDIATE: $(CRATE)

$(CRATE): $(wildcard ../../region/src/*.rs)
	$(RUSTC) --crate-type rlib --crate-name pmccount_region -o $@ ../../region/src/lib.rs

$(OUT)/guards: guards.rs $(CRATE)
	$(RUSTC) --extern pmccount_region=$(CRATE) -o $@ $<

$(OUT)/harness: ../../region/examples/harness.rs $(CRATE)
	$(RUSTC) --extern pmccount_region=$(CRATE) -o $@ $<

# The build root has a C++ compiler for x86 alone.
ifeq ($(ARCH),amd64)
all: $(OUT)/throws $(OUT)/regions-clang

$(OUT)/throws: throws.cc
	g++ $(CFLAGS) -static -o $@ $<

$(OUT)/regions-clang: regions.c workload.h
	clang $(CFLAGS) -std=gnu23 -O0 -pthread -o $@ $<
endif

# The kernel cannot probe Thumb code.
ifeq ($(ARCH),armhf)
$(addprefix $(OUT)/,copies exits functions functions-pie functions-shared): CFLAGS += -marm
endif
