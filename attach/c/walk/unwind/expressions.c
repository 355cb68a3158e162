#include "expressions.h"

#include "cursor.h"

#define MAX_VALUES 16
#define MAX_BYTES 256

/* DWARF 5, section 2.5.1. No branch is among these, so an expression cannot loop. */
enum {
    DEREF = 0x06,
    CONST_1_UNSIGNED = 0x08, /* then signed, and then the same two for 2, 4 and 8 bytes */
    CONST_ULEB = 0x10,
    CONST_SLEB,
    DUP,
    DROP,
    AND = 0x1a,
    MINUS = 0x1c,
    MUL = 0x1e,
    OR = 0x21,
    PLUS,
    PLUS_ULEB,
    SHL,
    SHR,
    GE = 0x2a,
    LITERAL_0 = 0x30,
    REGISTER_0 = 0x70
};

struct machine {
    struct cursor code;
    u64 values[MAX_VALUES];
    u32 count;
};

static void push(struct machine *m, u64 value) {
    if (!(m->code.failed |= m->count == MAX_VALUES))
        m->values[m->count++] = value;
}

static u64 pop(struct machine *m) {
    return (m->code.failed |= !m->count) ? 0 : m->values[--m->count];
}

static u64 combine(struct machine *m, u8 operation) {
    u64 b = pop(m), a = pop(m);
    switch (operation) {
    case AND:
        return a & b;
    case MINUS:
        return a - b;
    case MUL:
        return a * b;
    case OR:
        return a | b;
    case PLUS:
        return a + b;
    case SHL:
        return b < 64 ? a << b : 0;
    case SHR:
        return b < 64 ? a >> b : 0;
    case GE:
        return (i64)a >= (i64)b;
    }
    m->code.failed = true;
    return 0;
}

static void run_one(struct machine *m, const struct registers *registers, struct c_stack *stack) {
    u8 operation = take_unsigned(&m->code, 1);
    u32 literal = operation - LITERAL_0, number = operation - REGISTER_0, constant = operation - CONST_1_UNSIGNED;
    u64 value = 0;
    if (literal < 32) {
        push(m, literal);
    } else if (number < REGISTER_COUNT && registers->known & BIT(number)) {
        push(m, registers->values[number] + take_sleb(&m->code));
    } else if (constant < 8) {
        push(m, (constant & 1 ? take_signed : take_unsigned)(&m->code, 1 << constant / 2));
    } else if (operation == CONST_ULEB || operation == CONST_SLEB) {
        push(m, take_leb128(&m->code, operation == CONST_SLEB));
    } else if (operation == DEREF) {
        bool is_read = c_stack_word(stack, pop(m), &value);
        m->code.failed |= !is_read;
        push(m, value);
    } else if (operation == DUP) {
        push(m, value = pop(m));
        push(m, value);
    } else if (operation == DROP) {
        pop(m);
    } else if (operation == PLUS_ULEB) {
        value = pop(m);
        push(m, value + take_uleb(&m->code));
    } else {
        push(m, combine(m, operation));
    }
}

bool expression_evaluate(const struct buffer *programs, u32 position, const struct registers *registers,
                         struct c_stack *stack, const u64 *first, u64 *result) {
    struct machine m = {.code = {programs->data + position, programs->data + programs->size, false}};
    u64 size = take_uleb(&m.code); /* rules.c has checked that the bytes are there */
    m.code.end = m.code.at + size;
    m.code.failed |= size > MAX_BYTES;
    if (first)
        push(&m, *first);
    while (m.code.at < m.code.end && !m.code.failed)
        run_one(&m, registers, stack);
    *result = pop(&m);
    return !m.code.failed;
}
