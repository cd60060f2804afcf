/* SPDX-License-Identifier: MIT */
/*
 * Marks regions of a C or C++ program, for `pmccount stat` and `pmccount bench` to count.
 *
 *	pmccount_begin("parse");
 *	parse(text);
 *	pmccount_end("parse");
 *
 * It needs GCC or Clang, and no library. Without pmccount, the first marker makes one system call
 * that fails, and each later one is a test and a branch. A marker never changes errno. With
 * PMCCOUNT_NO_REGIONS defined, or on a system that pmccount does not run on, markers compile to
 * nothing.
 *
 * A marker is written in assembly so that its length is known. It tells the module that length,
 * and the module leaves it out of the count of instructions. docs/internals/spans.md has the protocol.
 */

#ifndef PMCCOUNT_REGION_H
#define PMCCOUNT_REGION_H

#define pmccount_begin(name) PMCCOUNT_MARK_(1, name)
#define pmccount_end(name) PMCCOUNT_MARK_(2, name)

/* The rest is not for programs to use. */

#if !defined(__linux__) || !defined(__GNUC__) || defined(PMCCOUNT_NO_REGIONS)

#elif defined(__x86_64__) && defined(__LP64__)

#define PMCCOUNT_FROM_SYMBOL_ "lea %P1(%%rip), %%rdx\n"
#define PMCCOUNT_FROM_REGISTER_ "mov %1, %%rdx\n"
#define PMCCOUNT_LENGTHS_ (9 << 8 | 2 << 16 | 10 << 24)
#define PMCCOUNT_CLOBBERS_ "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r10", "r11"
#define PMCCOUNT_CODE_(load_name)                                                                  \
	"cmpb $0, pmccount_is_absent(%%rip)\n jne 9f\n" load_name "mov $-1, %%r10\n"               \
	"7: mov $0x706d6363, %%edi\n mov %0, %%esi\n xor %%r8d, %%r8d\n mov $157, %%eax\n"         \
	"syscall\n cmp $1, %%r8\n je 9f\n jb 8f\n movzbl (%%r8), %%eax\n jmp 7b\n"                 \
	"8: movb $1, pmccount_is_absent(%%rip)\n 9:"

#elif defined(__aarch64__) && defined(__LP64__)

#define PMCCOUNT_FROM_SYMBOL_ "adrp x2, %1\n add x2, x2, :lo12:%1\n"
#define PMCCOUNT_FROM_REGISTER_ "mov x2, %1\n nop\n"
#define PMCCOUNT_LENGTHS_ (13 << 8 | 2 << 16 | 12 << 24)
/* A system call clears SVE's predicates, and all but the low 128 bits of its vectors. */
#if defined(__ARM_FEATURE_SVE) || defined(PMCCOUNT_SVE)
#define PMCCOUNT_EIGHT_(r, a, b, c, d, e, f, g, h) r #a, r #b, r #c, r #d, r #e, r #f, r #g, r #h
#define PMCCOUNT_SIXTEEN_(r)                                                                       \
	PMCCOUNT_EIGHT_(r, 0, 1, 2, 3, 4, 5, 6, 7), PMCCOUNT_EIGHT_(r, 8, 9, 10, 11, 12, 13, 14, 15)
#define PMCCOUNT_CLOBBERS_                                                                         \
	"x0", "x1", "x2", "x3", "x4", "x5", "x8", PMCCOUNT_SIXTEEN_("p"), PMCCOUNT_SIXTEEN_("v"),  \
		PMCCOUNT_EIGHT_("v", 16, 17, 18, 19, 20, 21, 22, 23),                              \
		PMCCOUNT_EIGHT_("v", 24, 25, 26, 27, 28, 29, 30, 31)
#else
#define PMCCOUNT_CLOBBERS_ "x0", "x1", "x2", "x3", "x4", "x5", "x8"
#endif
#define PMCCOUNT_CODE_(load_name)                                                                  \
	"adrp x5, pmccount_is_absent\n ldrb w0, [x5, :lo12:pmccount_is_absent]\n cbnz w0, 9f\n"    \
	load_name "mov x3, #-1\n"                                                                  \
	"7: movz w0, #0x6363\n movk w0, #0x706d, lsl #16\n"                                        \
	"movz w1, #(%c0 & 0xffff)\n movk w1, #(%c0 >> 16), lsl #16\n mov x4, #0\n mov w8, #167\n"  \
	"svc #0\n cmp x4, #1\n b.eq 9f\n b.lo 8f\n ldrb w0, [x4]\n b 7b\n"                         \
	"8: strb w8, [x5, :lo12:pmccount_is_absent]\n 9:"

#elif defined(__ARM_EABI__) && __ARM_ARCH >= 7

/* How far ahead of an instruction the program counter reads. */
#ifdef __thumb__
#define PMCCOUNT_AHEAD_ "4"
#else
#define PMCCOUNT_AHEAD_ "8"
#endif
#define PMCCOUNT_ADDRESS_(reg, symbol)                                                             \
	"movw " reg ", #:lower16:(" symbol " - (6f + " PMCCOUNT_AHEAD_ "))\n"                      \
	"movt " reg ", #:upper16:(" symbol " - (6f + " PMCCOUNT_AHEAD_ "))\n 6: add " reg ", pc\n"
#define PMCCOUNT_FROM_SYMBOL_ PMCCOUNT_ADDRESS_("r2", "%c1")
#define PMCCOUNT_FROM_REGISTER_ "mov r2, %1\n nop\n nop\n"
#define PMCCOUNT_LENGTHS_ (18 << 8 | 3 << 16 | 14 << 24)
#define PMCCOUNT_CLOBBERS_ "r0", "r1", "r2", "r3", "r4", "r5", "ip"
/* The number of a system call goes in r7, which may be the frame pointer. */
#define PMCCOUNT_CODE_(load_name)                                                                  \
	PMCCOUNT_ADDRESS_("r5", "pmccount_is_absent") "ldrb r0, [r5]\n cmp r0, #0\n bne 9f\n"      \
	load_name "mvn r3, #0\n"                                                                   \
	"7: movw r0, #0x6363\n movt r0, #0x706d\n movw r1, #(%c0 & 0xffff)\n movt r1, #(%c0 >> 16)\n" \
	"mov r4, #0\n mov ip, r7\n mov r7, #172\n svc #0\n mov r7, ip\n"                           \
	"cmp r4, #1\n beq 9f\n blo 8f\n ldrb r0, [r4]\n b 7b\n"                                    \
	"8: strb r3, [r5]\n 9:"

#endif

#ifdef PMCCOUNT_CODE_

/* The constraint under which each compiler takes the address of a symbol. */
#if defined(__aarch64__)
#define PMCCOUNT_SYMBOL_ "S"
#elif defined(__clang__)
#define PMCCOUNT_SYMBOL_ "i"
#else
#define PMCCOUNT_SYMBOL_ "X"
#endif

/* Each program or library has one flag, which is set once a marker has had no answer. */
extern char pmccount_is_absent __asm__("pmccount_is_absent") __attribute__((visibility("hidden")));
__attribute__((weak, used)) char pmccount_is_absent;

#define PMCCOUNT_ASM_(action, load_name, constraint, name)                                         \
	__asm__ __volatile__(PMCCOUNT_CODE_(load_name)                                             \
			     :                                                                     \
			     : "i"(action | PMCCOUNT_LENGTHS_), constraint(name)                   \
			     : PMCCOUNT_CLOBBERS_, "cc", "memory")

/* A marker loads the address of a string literal itself, so that no region includes that work. */
#define PMCCOUNT_MARK_(action, name)                                                               \
	__extension__({                                                                            \
		(void)sizeof(*(name) == 'a');                                                      \
		if (!__builtin_strncmp(#name, "\"", 1) && __builtin_constant_p(name))              \
			PMCCOUNT_ASM_(action, PMCCOUNT_FROM_SYMBOL_, PMCCOUNT_SYMBOL_, &(name)[0]); \
		else                                                                               \
			PMCCOUNT_ASM_(action, PMCCOUNT_FROM_REGISTER_, "r", &(name)[0]);           \
	})

#else

#define PMCCOUNT_MARK_(action, name) ((void)sizeof(name))

#endif
#endif
