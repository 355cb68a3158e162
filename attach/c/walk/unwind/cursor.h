/* Reads DWARF's numbers from untrusted bytes. Past their end it gives zeros, and sets `failed`. */
#pragma once
#include "walk/base.h"

struct cursor {
    const u8 *at, *end;
    bool failed;
};

static inline void cursor_skip(struct cursor *c, u64 size) {
    c->failed |= size > (u64)(c->end - c->at);
    c->at = c->failed ? c->end : c->at + size;
}

static inline u64 take_unsigned(struct cursor *c, u32 size) {
    const u8 *from = c->at;
    u64 value = 0;
    for (cursor_skip(c, size); size-- && !c->failed;)
        value = value << 8 | from[size];
    return value;
}

static inline u64 extend_sign(u64 value, u32 bits) {
    return bits < 64 && value >> (bits - 1) & 1 ? value | UINT64_MAX << bits : value;
}

/* Signed numbers are given in two's complement, so that sums of untrusted ones wrap and are never undefined. */
static inline u64 take_signed(struct cursor *c, u32 size) {
    return extend_sign(take_unsigned(c, size), 8 * size);
}

static inline u64 take_leb128(struct cursor *c, bool is_signed) {
    u64 value = 0, byte = 0x80;
    u32 bits = 0;
    for (; byte & 0x80 && bits < 64; bits += 7)
        value |= ((byte = take_unsigned(c, 1)) & 0x7f) << bits;
    c->failed |= byte >> 7;
    return is_signed ? extend_sign(value, bits) : value;
}

#define take_uleb(c) take_leb128(c, false)
#define take_sleb(c) take_leb128(c, true)
