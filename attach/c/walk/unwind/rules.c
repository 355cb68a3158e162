#include "rules.h"

#include "cursor.h"

#define MAX_REMEMBERED 8

/* DWARF 5, section 6.4.2. The first three carry an operand in their low six bits. */
enum {
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    NOP = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2,
    ADVANCE_4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    SET_UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_SIGNED,
    DEF_CFA_SIGNED,
    DEF_CFA_OFFSET_SIGNED,
    VAL_OFFSET,
    VAL_OFFSET_SIGNED,
    VAL_EXPRESSION,
    GNU_ARGS_SIZE = 0x2e
};

struct row {
    struct recipe cfa, registers[REGISTER_COUNT];
};

struct machine {
    const struct function *function;
    const u8 *programs;
    struct cursor code;
    u64 left; /* the distance from the current row's first address to the wanted one */
    bool is_done;
    struct row row, initial, remembered[MAX_REMEMBERED];
    u32 remembered_count;
};

static i32 narrow(struct machine *m, u64 operand) {
    m->code.failed |= (i64)operand != (i32)operand;
    return operand;
}

static i32 take_factored(struct machine *m, bool is_signed) {
    return narrow(m, take_leb128(&m->code, is_signed) * m->function->data_alignment);
}

static u8 take_base(struct machine *m) {
    u64 number = take_uleb(&m->code);
    return MIN(number, REGISTER_COUNT); /* such a register is never known */
}

static i32 take_expression(struct machine *m) {
    i32 position = m->code.at - m->programs;
    cursor_skip(&m->code, take_uleb(&m->code));
    return position;
}

/* Vector registers have higher numbers, and nothing depends on them. */
static void set(struct machine *m, u64 number, struct recipe recipe) {
    if (number < REGISTER_COUNT)
        m->row.registers[number] = recipe;
}

static void advance(struct machine *m, u64 delta) {
    m->is_done = delta * m->function->code_alignment > m->left;
    m->left -= delta * m->function->code_alignment;
}

static void run_on_register(struct machine *m, u8 operation, u64 number) {
    switch (operation) {
    case OFFSET:
    case OFFSET_EXTENDED:
    case OFFSET_SIGNED:
        return set(m, number, (struct recipe){AT_OFFSET, .operand = take_factored(m, operation == OFFSET_SIGNED)});
    case VAL_OFFSET:
    case VAL_OFFSET_SIGNED:
        return set(m, number, (struct recipe){IS_OFFSET, .operand = take_factored(m, operation == VAL_OFFSET_SIGNED)});
    case RESTORE:
    case RESTORE_EXTENDED:
        return set(m, number, m->initial.registers[number % REGISTER_COUNT]);
    case SET_UNDEFINED:
    case SAME_VALUE:
        return set(m, number, (struct recipe){.how = operation == SAME_VALUE ? UNCHANGED : UNDEFINED});
    case REGISTER:
        return set(m, number, (struct recipe){IN_REGISTER, .base = take_base(m)});
    case EXPRESSION:
        return set(m, number, (struct recipe){AT_EXPRESSION, .operand = take_expression(m)});
    case VAL_EXPRESSION:
        return set(m, number, (struct recipe){IS_EXPRESSION, .operand = take_expression(m)});
    }
    m->code.failed = true;
}

static void run_one(struct machine *m) {
    u8 operation = take_unsigned(&m->code, 1), low_bits = operation & 0x3f;
    struct recipe *cfa = &m->row.cfa;
    switch (operation & 0xc0 ?: operation) {
    case NOP:
        break;
    case ADVANCE:
        return advance(m, low_bits);
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
        return advance(m, take_unsigned(&m->code, 1 << (operation - ADVANCE_1)));
    case OFFSET:
    case RESTORE:
        return run_on_register(m, operation & 0xc0, low_bits);
    case REMEMBER_STATE:
        if (!(m->code.failed |= m->remembered_count == MAX_REMEMBERED))
            m->remembered[m->remembered_count++] = m->row;
        break;
    case RESTORE_STATE:
        if (!(m->code.failed |= !m->remembered_count))
            m->row = m->remembered[--m->remembered_count];
        break;
    case DEF_CFA:
    case DEF_CFA_SIGNED:
        *cfa = (struct recipe){IN_REGISTER, .base = take_base(m)};
        cfa->operand = operation == DEF_CFA ? narrow(m, take_uleb(&m->code)) : take_factored(m, true);
        break;
    case DEF_CFA_REGISTER: /* after an expression this means nothing, but some assembly has it */
        cfa->how = cfa->how == IN_REGISTER ? IN_REGISTER : UNDEFINED;
        cfa->base = take_base(m);
        break;
    case DEF_CFA_OFFSET:
    case DEF_CFA_OFFSET_SIGNED:
        cfa->how = cfa->how == IN_REGISTER ? IN_REGISTER : UNDEFINED;
        cfa->operand = operation == DEF_CFA_OFFSET ? narrow(m, take_uleb(&m->code)) : take_factored(m, true);
        break;
    case DEF_CFA_EXPRESSION:
        *cfa = (struct recipe){IS_EXPRESSION, .operand = take_expression(m)};
        break;
    case GNU_ARGS_SIZE:
        take_uleb(&m->code);
        break;
    default:
        run_on_register(m, operation, take_uleb(&m->code));
    }
}

static bool run(struct machine *m, u32 position, u32 size, u64 distance) {
    m->code = (struct cursor){m->programs + position, m->programs + position + size, false};
    m->left = distance;
    for (m->is_done = false, m->remembered_count = 0; m->code.at < m->code.end && !m->code.failed && !m->is_done;)
        run_one(m);
    return !m->code.failed;
}

void rule_at(const struct function *function, const struct buffer *programs, u64 address, struct rule *rule) {
    struct machine m = {.function = function, .programs = programs->data, .row.cfa.how = UNDEFINED};
    u32 own = function->program + function->common_size;
    rule->function = function->start;
    rule->is_signal_frame = function->is_signal_frame;
    if (!run(&m, function->program, function->common_size, 0))
        return;
    m.initial = m.row;
    run(&m, own, function->own_size, 0);
    rule->is_split_off = m.row.cfa.base != STACK_POINTER || m.row.cfa.operand != FRAME_SIZE_AT_ENTRY;
    m.row = m.initial;
    rule->has_entry = run(&m, own, function->own_size, address - function->start);
    rule->cfa = m.row.cfa;
    for (u8 number = 0; number < REGISTER_COUNT; number++) {
        m.row.registers[number].target = number;
        if (m.row.registers[number].how != UNCHANGED)
            rule->recipes[rule->recipe_count++] = m.row.registers[number];
    }
}
