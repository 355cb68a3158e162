#include "trace_record.h"

#include <string.h>

/* The record has two big-endian ids, and then a byte that is 1 while they are valid. */
#define TRACE_ID 16
#define SPAN_ID 8
#define DIGIT_BITS 30

static u64 address_of_record(struct walker *w, u64 pthread) {
    u64 block = pthread;
    if (w->layout->record_module) { /* go through the dynamic thread vector, whose entries are two words on glibc */
        u64 vector = read_word(w, pthread + 8), glibc = HAS(w, pthread_cleanup);
        bool listed = read_word(w, vector - 16 * glibc) >= w->layout->record_module;
        block = listed ? read_word(w, vector + (8 << glibc) * w->layout->record_module) : 0;
    }
    return block && block != UINT64_MAX ? GET_WORD(w, block, record_offset) : 0;
}

bool trace_record_copy(struct walker *w, u64 pthread, bool wants_span, struct buffer *out) {
    u64 address = pthread ? address_of_record(w, pthread) : 0;
    u8 record[TRACE_ID + SPAN_ID + 1] = {0};
    if (address)
        read_bytes(w, address, record, sizeof record);
    w->torn = false;
    if (record[TRACE_ID + SPAN_ID] != 1)
        return false;
    unsigned __int128 id = 0;
    for (int i = wants_span ? TRACE_ID : 0; i < TRACE_ID + wants_span * SPAN_ID; i++)
        id = id << 8 | record[i];
    u32 digits[5];
    for (int i = 0; i < 5; i++, id >>= DIGIT_BITS)
        digits[i] = id & ((1u << DIGIT_BITS) - 1);
    memcpy(append_value(out, TAG_INT, false, sizeof digits), digits, sizeof digits);
    return true;
}
