/* All that unwinding knows of the processor. On any other one this still compiles, and the profiler never uses it. */
#pragma once
#include <string.h>

#include "walk/base.h"

/* Registers go by their numbers in DWARF, which gives the return address a column of its own. */
enum { FRAME_POINTER = 6, STACK_POINTER = 7, PROGRAM_COUNTER = 16, REGISTER_COUNT };
#define BIT(number) (1u << (number))
#define CALLEE_SAVED (BIT(3) | BIT(FRAME_POINTER) | BIT(12) | BIT(13) | BIT(14) | BIT(15))
#define RED_ZONE 128 /* a function may keep data this far below the stack pointer */
#define FRAME_SIZE_AT_ENTRY 8 /* the call has pushed only the return address */
#define FRAME_ALIGNMENT 16

struct registers {
    u64 values[REGISTER_COUNT];
    u32 known; /* a bit for each */
};

/* The kernel's user_regs_struct, as ptrace and core files give it. */
struct kernel_registers {
    u64 words[27];
};

static inline struct registers registers_from_kernel(const struct kernel_registers *given) {
    static const u8 places[REGISTER_COUNT] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};
    struct registers registers = {.known = BIT(REGISTER_COUNT) - 1};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers.values[i] = given->words[places[i]];
    return registers;
}

/* /proc/TID/syscall shows only these two. */
static inline struct registers registers_of_sleeper(u64 stack_pointer, u64 program_counter) {
    return (struct registers){{[STACK_POINTER] = stack_pointer, [PROGRAM_COUNTER] = program_counter},
                              BIT(STACK_POINTER) | BIT(PROGRAM_COUNTER)};
}

/* The calling function's own, as far as unwinding needs them. None is known on another processor. */
__attribute__((always_inline)) static inline struct registers registers_here(void) {
    struct registers here = {0};
#ifdef __x86_64__
    __asm__ volatile("mov %%rbx, 8*3(%0); mov %%rbp, 8*6(%0); mov %%rsp, 8*7(%0); mov %%r12, 8*12(%0);"
                     "mov %%r13, 8*13(%0); mov %%r14, 8*14(%0); mov %%r15, 8*15(%0);"
                     "lea 0(%%rip), %%rax; mov %%rax, 8*16(%0)"
                     :
                     : "D"(here.values)
                     : "rax", "memory");
    here.known = CALLEE_SAVED | BIT(STACK_POINTER) | BIT(PROGRAM_COUNTER);
#endif
    return here;
}

/* The address of the C library's descriptor of the thread. */
static inline u64 thread_pointer_of(const struct kernel_registers *given) {
    return given->words[21];
}

/* Whether these bytes end in a call instruction, as those before a return address must. */
#define LONGEST_CALL 7
static inline bool ends_in_call(const u8 code[LONGEST_CALL]) {
    for (int length = 2; length <= LONGEST_CALL; length++) {
        const u8 *at = code + LONGEST_CALL - length;
        int mode = at[1] >> 6, base = at[1] & 7, has_index = mode != 3 && base == 4;
        bool is_absolute = !mode && (has_index && length > 2 ? at[2] & 7 : base) == 5;
        int displacement = mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0;
        if ((at[0] == 0xe8 && length == 5) ||
            (at[0] == 0xff && (at[1] >> 3 & 7) == 2 && length == 2 + has_index + displacement))
            return true;
    }
    return false;
}

/* The operand of the first `sub $N, %rsp` in a function's first bytes, or 0: the room that it makes for its locals. */
#define LONGEST_PROLOGUE 128
static inline u32 room_for_locals(const u8 *code, size_t size) {
    for (size_t i = 0; i + 4 <= size; i++) {
        u32 room = code[i + 3];
        if (!memcmp(code + i, "\x48\x83\xec", 3))
            return room;
        if (!memcmp(code + i, "\x48\x81\xec", 3) && i + 7 <= size)
            return memcpy(&room, code + i + 3, 4), room;
    }
    return 0;
}
