#include "unwind.h"

#include "expressions.h"

#define MAX_RULES 50000
#define MAX_PROGRAM_BYTES (4 << 20)
#define PUSHED_ARGUMENTS 3 /* how many sizes are tried for a frame whose frame pointer is not known */

/* One unwinding. */
struct walk {
    struct unwinder *u;
    struct space *space;
    const struct memory *memory;
    struct registers registers;
    u32 certain_depth; /* the frames up to here rest on no deduction: see deduce_frame_pointer. 0 if none do. */
    const struct code_range *ranges[MAX_CHECKED_RANGES]; /* those that the frames are in */
    u32 range_count;
};

static void forget_rules(struct unwinder *u) {
    table_clear(&u->rule_positions);
    u->rules.size = u->programs.size = 0;
    for (u32 i = 0; i < u->images.count; i++)
        u->images.items[i]->functions.size = 0;
}

void unwinder_forget(struct unwinder *u) {
    forget_rules(u);
    images_forget(&u->images);
    release(u->rules.data);
    release(u->programs.data);
    release(u->stack.copy.data);
    u->rules = u->programs = u->stack.copy = (struct buffer){0};
}

static bool is_full(const struct unwinder *u) {
    return u->rule_positions.count > MAX_RULES || u->programs.size > MAX_PROGRAM_BYTES;
}

/* Returns NULL if memory cannot be read. The cache keeps only as many recipes as a rule has. */
static const struct rule *rule_for(struct walk *walk, const struct code_range *range, u64 address) {
    struct unwinder *u = walk->u;
    u32 *position = table_find(&u->rule_positions, range->image, address - range->bias);
    if (position)
        return (struct rule *)(u->rules.data + *position - 1);
    if (is_full(u))
        forget_rules(u);
    struct function function;
    struct rule rule = {.function = address - range->bias};
    u8 code[LONGEST_CALL] = {0};
    u32 size = MIN(LONGEST_CALL, address + 1 - range->start);
    enum lookup found = tables_find(u->images.items[range->image - 1], range->bias, walk->memory, &u->programs,
                                    rule.function, &function);
    if (found == UNREADABLE || !memory_fetch(walk->memory, address + 1 - size, code + LONGEST_CALL - size, size))
        return NULL;
    if (found == FOUND)
        rule_at(&function, &u->programs, rule.function, &rule);
    rule.follows_call = ends_in_call(code);
    size_t at = u->rules.size;
    *table_entry(&u->rule_positions, range->image, address - range->bias) = at + 1;
    buffer_append(&u->rules, &rule, sizeof rule);
    u->rules.size = at + offsetof(struct rule, recipes) + rule.recipe_count * sizeof *rule.recipes;
    return (struct rule *)(u->rules.data + at);
}

static bool follow(struct walk *walk, const struct recipe *recipe, const u64 *cfa, u64 *value) {
    struct unwinder *u = walk->u;
    switch (recipe->how) {
    case AT_OFFSET:
        return c_stack_word(&u->stack, *cfa + recipe->operand, value);
    case IS_OFFSET:
        *value = *cfa + recipe->operand;
        return true;
    case IN_REGISTER:
        if (!(walk->registers.known & BIT(recipe->base)))
            return false;
        *value = walk->registers.values[recipe->base] + recipe->operand;
        return true;
    case AT_EXPRESSION:
    case IS_EXPRESSION:
        return expression_evaluate(&u->programs, recipe->operand, &walk->registers, &u->stack, cfa, value) &&
               (recipe->how == IS_EXPRESSION || c_stack_word(&u->stack, *value, value));
    }
    return false;
}

static bool is_return_address(struct walk *walk, u64 address) {
    u8 code[LONGEST_CALL];
    return space_find(walk->space, &walk->u->images, walk->memory, address - 1) &&
           memory_fetch(walk->memory, address - sizeof code, code, sizeof code) && ends_in_call(code);
}

/* The kernel shows a sleeping thread's stack pointer but not its frame pointer. The function's prologue says how far
 * apart they are, unless it has grown its frame since. So what follows is kept only if it leads to the stack's root. */
static void deduce_frame_pointer(struct walk *walk, const struct rule *rule, const struct native_frame *frame) {
    u8 prologue[LONGEST_PROLOGUE];
    u64 size = MIN(sizeof prologue, frame->address - frame->function), pushed = 0, word;
    if (rule->is_split_off || !memory_fetch(walk->memory, frame->bias + frame->function, prologue, size))
        return;
    for (u32 i = 0; i < rule->recipe_count; i++)
        if (rule->recipes[i].how == AT_OFFSET && rule->recipes[i].operand < 0)
            pushed = MAX(pushed, -(u64)rule->recipes[i].operand);
    u64 cfa = frame->low + room_for_locals(prologue, size) + pushed;
    cfa += -cfa % FRAME_ALIGNMENT;
    for (int i = 0; i < PUSHED_ARGUMENTS; i++, cfa += FRAME_ALIGNMENT) {
        if (c_stack_word(&walk->u->stack, cfa - FRAME_SIZE_AT_ENTRY, &word) && is_return_address(walk, word)) {
            walk->registers.values[FRAME_POINTER] = cfa - rule->cfa.operand;
            walk->registers.known |= BIT(FRAME_POINTER);
            walk->certain_depth = walk->certain_depth ?: walk->u->depth;
            return;
        }
    }
}

/* Replaces the registers by the caller's. Returns false if there is no caller to go on with, and sets the ending. */
static bool step(struct walk *walk, const struct rule *rule, struct native_frame *frame) {
    if (rule->cfa.how == IN_REGISTER && rule->cfa.base == FRAME_POINTER &&
        !(walk->registers.known & BIT(FRAME_POINTER)))
        deduce_frame_pointer(walk, rule, frame);
    u64 cfa;
    if (!follow(walk, &rule->cfa, NULL, &cfa) || (cfa < frame->low && !rule->is_signal_frame))
        return false;
    frame->high = rule->is_signal_frame ? frame->low : cfa;
    struct registers caller = walk->registers;
    caller.known = (caller.known & CALLEE_SAVED) | BIT(STACK_POINTER);
    caller.values[STACK_POINTER] = cfa;
    for (const struct recipe *recipe = rule->recipes; recipe < rule->recipes + rule->recipe_count; recipe++) {
        caller.known &= ~BIT(recipe->target);
        if (follow(walk, recipe, &cfa, &caller.values[recipe->target]))
            caller.known |= BIT(recipe->target);
        if (recipe->target == PROGRAM_COUNTER && recipe->how == UNDEFINED)
            walk->u->ending = AT_ROOT;
    }
    walk->registers = caller;
    /* Only the innermost function can have taken its return address off the stack, as vfork does. */
    return caller.known & BIT(PROGRAM_COUNTER) && caller.known & BIT(STACK_POINTER) &&
           (cfa != frame->low || walk->u->depth == 1);
}

static void note_range(struct walk *walk, const struct code_range *range) {
    for (u32 i = 0; i < walk->range_count; i++)
        if (walk->ranges[i] == range)
            return;
    if (walk->range_count < MAX_CHECKED_RANGES)
        walk->ranges[walk->range_count++] = range;
}

/* An entry can be wrong, above all in assembly. So a caller counts only if its address follows a call instruction. */
static void find_frames(struct walk *walk) {
    struct unwinder *u = walk->u;
    const struct code_range *range = NULL;
    for (bool is_caller = false; u->depth < MAX_NATIVE_DEPTH;) {
        u64 address = walk->registers.values[PROGRAM_COUNTER] - is_caller, low = walk->registers.values[STACK_POINTER];
        if (!range || address < range->start || address >= range->end)
            range = space_find(walk->space, &u->images, walk->memory, address);
        if (!range) {
            u->ending = AT_UNMAPPED;
            return;
        }
        if (!range->image) {
            if (!range->header.start && (!is_caller || is_return_address(walk, address + 1)))
                u->frames[u->depth++] = (struct native_frame){.low = low, .high = low};
            return;
        }
        note_range(walk, range);
        const struct rule *rule = rule_for(walk, range, address);
        if (!rule || (is_caller && !rule->follows_call && !rule->is_signal_frame))
            return;
        struct native_frame *frame = &u->frames[u->depth++];
        *frame = (struct native_frame){
            range->image, rule->is_split_off, address - range->bias, rule->function, range->bias, low, low};
        if (rule->is_signal_frame && is_caller) /* no call led here: the handler returns to the trampoline's start */
            frame->function = ++frame->address;
        if (!rule->has_entry || !step(walk, rule, frame))
            return;
        is_caller = !rule->is_signal_frame;
    }
}

void unwinder_give_up(struct unwinder *u) {
    u->depth = 0;
    u->ending = AT_GAP;
}

void unwind(struct unwinder *u, struct space *space, const struct memory *memory, struct registers registers) {
    struct walk walk = {.u = u, .space = space, .memory = memory, .registers = registers};
    unwinder_give_up(u);
    find_frames(&walk);
    if (u->ending != AT_ROOT && walk.certain_depth) {
        u->depth = walk.certain_depth;
        u->frames[u->depth - 1].high = u->frames[u->depth - 1].low;
    }
    if (!images_are_in_place(&u->images, memory, walk.ranges, walk.range_count)) {
        forget_rules(u); /* some may have been read from the new image, and kept for the old one */
        u->depth = 0;
        u->ending = MISLED;
    }
}
