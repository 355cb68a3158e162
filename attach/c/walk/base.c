#include "base.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

__attribute__((weak)) void out_of_memory(void) {
    abort();
}

__attribute__((weak)) void *resize(void *block, size_t size) {
    block = realloc(block, size ? size : 1);
    if (!block)
        out_of_memory();
    return block;
}

__attribute__((weak)) void release(void *block) {
    free(block);
}

void *zeroed(size_t size) {
    return memset(resize(NULL, size), 0, size);
}

void *buffer_extend(struct buffer *buffer, size_t size) {
    if (!buffer->data || buffer->size + size > buffer->capacity) {
        buffer->capacity = MAX(2 * (buffer->size + size), 64);
        buffer->data = resize(buffer->data, buffer->capacity);
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

bool buffer_equal(const struct buffer *a, const struct buffer *b) {
    return a->size == b->size && (!a->size || !memcmp(a->data, b->data, a->size));
}

u64 mix(u64 a, u64 b) {
    __uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd6e8feb86659fd93);
    return (u64)(product >> 64) ^ (u64)product;
}

u64 hash_bytes(const u8 *data, size_t size) {
    u64 hash = size, word;
    for (; size >= sizeof word; data += sizeof word, size -= sizeof word) {
        memcpy(&word, data, sizeof word);
        hash += mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | *data++;
    return hash + mix(hash, word);
}

struct slot {
    u64 a, b;
    u32 number;
};

static struct slot *find_slot(const struct table *table, u64 a, u64 b) {
    for (u64 at = mix(a, b);; at++) {
        struct slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->number || (slot->a == a && slot->b == b))
            return slot;
    }
}

static void grow(struct table *table) {
    struct table old = *table;
    table->capacity = MAX(2 * old.capacity, 256);
    table->slots = zeroed(table->capacity * sizeof(struct slot));
    for (u32 i = 0; i < old.capacity; i++)
        if (old.slots[i].number)
            *find_slot(table, old.slots[i].a, old.slots[i].b) = old.slots[i];
    release(old.slots);
}

u32 *table_entry(struct table *table, u64 a, u64 b) {
    if (3 * (u64)table->count >= 2 * (u64)table->capacity)
        grow(table);
    struct slot *slot = find_slot(table, a, b);
    if (!slot->number) {
        *slot = (struct slot){a, b, 0};
        table->count++;
    }
    return &slot->number;
}

u32 *table_find(const struct table *table, u64 a, u64 b) {
    struct slot *slot = table->count ? find_slot(table, a, b) : NULL;
    return slot && slot->number ? &slot->number : NULL;
}

void table_clear(struct table *table) {
    release(table->slots);
    *table = (struct table){0};
}

u64 read_clock(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time))
        return 0;
    return time.tv_sec * SECOND + time.tv_nsec;
}

u64 now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

bool allowance_has_room(const struct allowance *allowance, u64 time) {
    return time >= allowance->paid_until;
}

void allowance_charge(struct allowance *allowance, u64 start) {
    u64 from = MAX(allowance->paid_until + allowance->credit, start) - allowance->credit;
    allowance->paid_until = from + allowance->share * (now() - start);
}

u64 random_below(u64 *state, u64 limit) {
    return (*state = mix(*state + 1, now())) % limit;
}

u64 poisson_gap(u64 *state, double mean) {
    *state += 0x9e3779b97f4a7c15;
    double uniform = ((mix(*state, mix(*state, 1)) >> 11) + 1) * 0x1p-53;
    return 1 + (u64)(-log(uniform) * mean);
}

double poisson_chance(double weight, double mean) {
    return -expm1(-weight / mean);
}
