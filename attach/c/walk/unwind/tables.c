#include "tables.h"

#include <string.h>

#include "cursor.h"
#include "x86_64.h"

#define MAX_ENTRY (256 << 10)
#define ROWS_AT_ONCE 256
/* The low bits of a pointer's encoding give its size and sign, and the high ones what it is relative to. */
enum { UNSIGNED_4 = 0x03, SIGNED = 0x08, RELATIVE_TO_ITSELF = 0x10, RELATIVE_TO_TABLE = 0x30, BASES = 0xf0 };

struct row {
    i32 start, entry; /* relative to the table's header */
};

static u64 take_encoded(struct cursor *c, u8 encoding) {
    static const u8 sizes[8] = {8, 0, 2, 4, 8};
    u32 size = sizes[encoding & 7];
    c->failed |= (encoding & 7) > 4;
    return !size               ? take_leb128(c, encoding & SIGNED)
           : encoding & SIGNED ? take_signed(c, size)
                               : take_unsigned(c, size);
}

/* Finds the last entry that starts at or before the address. Every linker writes the table in the one encoding. */
static enum lookup search_table(const struct memory *memory, u64 table, u64 address, u64 *entry) {
    struct {
        u8 version, frames_encoding, count_encoding, rows_encoding;
        u32 frames, count;
    } header;
    struct row rows[ROWS_AT_ONCE];
    if (!memory_fetch(memory, table, &header, sizeof header))
        return UNREADABLE;
    if (header.version != 1 || (header.frames_encoding & 7) != UNSIGNED_4 || header.count_encoding != UNSIGNED_4 ||
        header.rows_encoding != (RELATIVE_TO_TABLE | SIGNED | UNSIGNED_4) || !header.count)
        return NOT_COVERED;
    u64 low = 0, high = header.count, first = table + sizeof header;
    while (high - low > ROWS_AT_ONCE) {
        u64 middle = (low + high) / 2;
        if (!memory_fetch(memory, first + middle * sizeof *rows, rows, sizeof *rows))
            return UNREADABLE;
        *(table + rows->start <= address ? &low : &high) = middle;
    }
    if (!memory_fetch(memory, first + low * sizeof *rows, rows, (high - low) * sizeof *rows))
        return UNREADABLE;
    u32 count = high - low;
    while (count && table + rows[count - 1].start > address)
        count--;
    *entry = count ? table + rows[count - 1].entry : 0;
    return count ? FOUND : NOT_COVERED;
}

/* Appends an entry without its length, and gives its size. */
static enum lookup copy_entry(const struct memory *memory, u64 address, struct buffer *into, u32 *size) {
    if (!memory_fetch(memory, address, size, sizeof *size))
        return UNREADABLE;
    if (*size < sizeof(u32) || *size > MAX_ENTRY)
        return NOT_COVERED;
    return memory_fetch(memory, address + sizeof *size, buffer_extend(into, *size), *size) ? FOUND : UNREADABLE;
}

/* Leaves the cursor at the common entry's instructions. Returns the encoding of addresses in the entries that use it.
 * The augmentation is a string of letters, each of which announces a field. */
static u8 parse_common(struct cursor *c, struct function *function, bool *is_augmented) {
    u64 id = take_unsigned(c, 4), version = take_unsigned(c, 1);
    const u8 *letter = c->at;
    while (take_unsigned(c, 1))
        ;
    function->code_alignment = take_uleb(c);
    function->data_alignment = take_sleb(c);
    u64 return_column = version == 1 ? take_unsigned(c, 1) : take_uleb(c);
    c->failed |= id || (version != 1 && version != 3) || return_column != PROGRAM_COUNTER;
    c->failed = c->failed || (*letter && *letter != 'z');
    if (!(*is_augmented = !c->failed && *letter))
        return 0;
    u64 size = take_uleb(c);
    struct cursor fields = *c;
    cursor_skip(c, size);
    u8 encoding = 0;
    while (*++letter) {
        u8 field = *letter == 'S' ? 0 : take_unsigned(&fields, 1);
        if (*letter == 'P') /* the address of the routine that handles exceptions */
            take_encoded(&fields, field);
        encoding = *letter == 'R' ? field : encoding;
        function->is_signal_frame |= *letter == 'S';
        c->failed |= fields.failed || !strchr("LPRS", *letter);
    }
    return encoding;
}

/* Both entries are copied to the end of `programs`, and then all but their instructions is squeezed out. */
static enum lookup read_function(const struct memory *memory, u64 entry, u64 bias, struct buffer *programs,
                                 struct function *function) {
    u32 own_size, common_size, distance;
    *function = (struct function){.program = programs->size};
    if (!memory_fetch(memory, entry + 4, &distance, sizeof distance))
        return UNREADABLE;
    enum lookup result = copy_entry(memory, entry + 4 - distance, programs, &common_size);
    if (result != FOUND || (result = copy_entry(memory, entry, programs, &own_size)) != FOUND)
        return result;
    u8 *bytes = programs->data + function->program;
    struct cursor common = {bytes, bytes + common_size, false}, own = {common.end + 4, common.end + own_size, false};
    bool is_augmented;
    u8 encoding = parse_common(&common, function, &is_augmented);
    function->start = entry + 8 + take_encoded(&own, encoding) - bias;
    function->size = take_encoded(&own, encoding);
    cursor_skip(&own, is_augmented ? take_uleb(&own) : 0);
    if (common.failed || own.failed || (encoding & BASES) != RELATIVE_TO_ITSELF || function->size > INT32_MAX)
        return NOT_COVERED;
    memmove(bytes, common.at, function->common_size = common.end - common.at);
    memmove(bytes + function->common_size, own.at, function->own_size = own.end - own.at);
    programs->size = function->program + function->common_size + function->own_size;
    return FOUND;
}

enum lookup tables_find(struct image *image, u64 bias, const struct memory *memory, struct buffer *programs,
                        u64 address, struct function *function) {
    struct function *known = (struct function *)image->functions.data;
    size_t count = image->functions.size / sizeof *known, low = 0, size_before = programs->size;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        known[middle].start <= address ? (low = middle + 1) : (high = middle);
    }
    if (low && address - known[low - 1].start < known[low - 1].size) {
        *function = known[low - 1];
        return FOUND;
    }
    u64 entry = 0;
    enum lookup result =
        image->table_at ? search_table(memory, bias + image->table_at, bias + address, &entry) : NOT_COVERED;
    result = result == FOUND ? read_function(memory, entry, bias, programs, function) : result;
    if (result != FOUND || address - function->start >= function->size) {
        programs->size = size_before;
        return result == FOUND ? NOT_COVERED : result;
    }
    buffer_extend(&image->functions, sizeof *known);
    known = (struct function *)image->functions.data;
    memmove(known + low + 1, known + low, (count - low) * sizeof *known);
    known[low] = *function;
    return FOUND;
}
