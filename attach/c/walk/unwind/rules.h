/* Runs an unwind entry's instructions, to get the *rule* for one address: how to find the caller's registers from
 * there.
 *
 * The *CFA* is the stack pointer as it was before the call. Most saved registers are found relative to it. */
#pragma once
#include "tables.h"
#include "x86_64.h"

enum how {
    UNCHANGED,
    UNDEFINED,
    AT_OFFSET, /* it is stored at the CFA plus `operand` */
    IS_OFFSET, /* it is that sum itself */
    IN_REGISTER, /* it is the register `base`, plus `operand` */
    AT_EXPRESSION, /* `operand` is the position in `programs` of an expression's length, which its bytes follow */
    IS_EXPRESSION
};

struct recipe {
    u8 how, base;
    u8 target; /* the register that it gives */
    i32 operand;
};

struct rule {
    u64 function; /* where the entry starts; without an entry, the address itself */
    bool has_entry, is_signal_frame;
    bool is_split_off; /* the function's frame exists already at its start, so it is another function's cold part */
    bool follows_call; /* the next address can be a return address */
    u8 recipe_count;
    struct recipe cfa, recipes[REGISTER_COUNT]; /* only for the registers that change */
};

/* Sets `has_entry` unless the instructions are damaged. */
void rule_at(const struct function *function, const struct buffer *programs, u64 address, struct rule *rule);
