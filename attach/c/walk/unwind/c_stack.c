#include "c_stack.h"

#include <string.h>

#define PAGES_AT_ONCE 4

bool c_stack_copy(struct c_stack *stack, const struct memory *memory, u64 start, u64 end) {
    stack->source = NULL;
    stack->start = start;
    stack->copy.size = 0;
    return start < end && end - start <= MAX_STACK_BYTES &&
           memory_fetch(memory, start, buffer_extend(&stack->copy, end - start), end - start);
}

void c_stack_follow(struct c_stack *stack, const struct memory *memory) {
    stack->source = memory;
    stack->copy.size = stack->fetched = 0;
}

/* Each page is a range of its own, so that the read gives those before the stack's end. */
static void fetch_from(struct c_stack *stack, u64 address) {
    struct iovec pages[PAGES_AT_ONCE];
    stack->start = address / PAGE * PAGE;
    for (u32 i = 0; i < PAGES_AT_ONCE; i++)
        pages[i] = (struct iovec){(void *)(stack->start + i * PAGE), PAGE};
    stack->copy.size = 0;
    stack->fetched += PAGES_AT_ONCE * PAGE;
    void *into = buffer_extend(&stack->copy, PAGES_AT_ONCE * PAGE);
    stack->copy.size = stack->source->read(stack->source, into, PAGES_AT_ONCE * PAGE, pages, PAGES_AT_ONCE);
}

static bool has(const struct c_stack *stack, u64 address) {
    return stack->copy.size >= sizeof(u64) && address - stack->start <= stack->copy.size - sizeof(u64);
}

bool c_stack_word(struct c_stack *stack, u64 address, u64 *word) {
    if (!has(stack, address) && stack->source && stack->fetched < 2 * MAX_STACK_BYTES)
        fetch_from(stack, address);
    if (!has(stack, address))
        return false;
    memcpy(word, stack->copy.data + (address - stack->start), sizeof *word);
    return true;
}
