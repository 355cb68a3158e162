/* Evaluates the DWARF expressions of unwind rules. Signal frames, PLT stubs and much assembly have them. */
#pragma once
#include "c_stack.h"
#include "x86_64.h"

/* `position` is that of the expression's length in `programs`. `first`, unless it is NULL, is pushed before it runs.
 * Returns false if it needs a register that is not known, or an operation that no compiler uses there. */
bool expression_evaluate(const struct buffer *programs, u32 position, const struct registers *registers,
                         struct c_stack *stack, const u64 *first, u64 *result);
