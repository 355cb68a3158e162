#include "code.h"

#include <string.h>

#define MAX_CODES 50000
#define SETTLE_AFTER (400 * MILLISECOND)

struct code *code_numbered(struct walker *w, u32 number) {
    return (struct code *)w->codes.data + number - 1;
}

struct pattern {
    const u32 *function, *file;
    u32 function_length, file_length;
    bool is_prefix;
};

static bool same_chars(const u32 *a, const u32 *b, u32 length) {
    return !length || (*a == *b && !memcmp(a, b, length * sizeof *a));
}

u32 code_add_pattern(struct walker *w, const struct name *function, const struct name *file) {
    struct pattern new = {function->chars, file->chars, function->length, file->length, function->is_prefix};
    const struct pattern *all = (struct pattern *)w->patterns.data;
    u32 count = w->patterns.size / sizeof new;
    for (u32 i = 0; i < count; i++)
        if (all[i].function_length == new.function_length && all[i].file_length == new.file_length &&
            all[i].is_prefix == new.is_prefix && same_chars(all[i].function, new.function, new.function_length) &&
            same_chars(all[i].file, new.file, new.file_length))
            return i;
    if (count == MAX_PATTERNS)
        out_of_memory();
    buffer_append(&w->patterns, &new, sizeof new);
    return count;
}

/* A pattern may leave out the function's class. One that is a prefix always does. */
static bool names_function(const struct pattern *pattern, const u32 *name, u32 length, u32 own_start) {
    u32 wanted = pattern->function_length, at = pattern->is_prefix ? own_start : length - wanted;
    return wanted <= length && at + wanted <= length && (!at || name[at - 1] == '.') &&
           same_chars(name + at, pattern->function, wanted);
}

static u64 marks_of(struct walker *w, u64 code) {
    u32 length = str_copy_chars(w, GET_WORD(w, code, code_name), w->function_name, MAX_NAME), own_start = length;
    while (own_start && w->function_name[own_start - 1] != '.')
        own_start--;
    struct mark_set marks = {0};
    bool has_any = false;
    for (u32 i = 0; i < w->patterns.size / sizeof(struct pattern); i++) {
        const struct pattern *each = (struct pattern *)w->patterns.data + i;
        if (!names_function(each, w->function_name, length, own_start))
            continue;
        struct name file = {.chars = each->file, .length = each->file_length};
        if (!file.length || str_ends_in(w, GET_WORD(w, code, code_file), '/', &file)) {
            marks.bits[i / 64] |= 1ull << i % 64;
            has_any = true;
        }
    }
    if (!has_any || w->torn)
        return 0;
    buffer_append(&w->mark_sets, &marks, sizeof marks);
    return w->mark_sets.size / sizeof marks;
}

static const struct mark_set *marks_at(const struct walker *w, const struct place *place) {
    bool is_listed = place->marks && place->marks <= w->mark_sets.size / sizeof(struct mark_set);
    return is_listed ? (struct mark_set *)w->mark_sets.data + place->marks - 1 : NULL;
}

bool place_has_mark(const struct walker *w, const struct place *place, u32 mark) {
    const struct mark_set *marks = marks_at(w, place);
    return marks && marks->bits[mark / 64] >> mark % 64 & 1;
}

void place_add_marks(const struct walker *w, const struct place *place, struct mark_set *to) {
    const struct mark_set *marks = marks_at(w, place);
    for (u32 i = 0; marks && 64 * i < w->patterns.size / sizeof(struct pattern); i++)
        to->bits[i] |= marks->bits[i];
}

u64 code_new_check(struct walker *w) {
    return ++w->latest_check;
}

void code_forget_all(struct walker *w) {
    table_clear(&w->code_numbers);
    table_clear(&w->descriptions);
    table_clear(&w->guarded_depths);
    table_clear(&w->name_paths);
    w->codes.size = w->mark_sets.size = 0;
}

bool code_cache_is_full(struct walker *w) {
    return w->codes.size > MAX_CODES * sizeof(struct code);
}

/* Fills the walker's `description`, and records in `code` where its name, file and line table are. */
static void describe(struct walker *w, u64 address, struct code *code) {
    struct code_head head = {GET_INT(w, address, code_first_line), w->layout->line_format};
    u64 fields[] = {w->layout->code_name, w->layout->code_file, w->layout->code_lines};
    w->description.size = 0;
    buffer_append(&w->description, &head, sizeof head);
    for (int i = 0; i < 3; i++) {
        u64 object = read_word(w, address + fields[i]), start = w->description.size;
        if (fields[i] == w->layout->code_lines)
            copy_bytes(w, object, MAX_LINE_TABLE, &w->description);
        else
            copy_str(w, object, MAX_NAME, &w->description);
        code->parts[i].address = object;
        code->parts[i].size = w->layout->str_ascii_data + w->description.size - start;
    }
}

/* Equal descriptions share a number, so the code that forks have in common is sent once. */
static u32 send_description(struct walker *w) {
    u32 *number =
        table_entry(&w->descriptions, hash_bytes(w->description.data, w->description.size), w->description.size);
    if (!*number) {
        *number = w->descriptions.count;
        w->on_new_code(&w->description);
    }
    return *number;
}

/* A freed code object's strings have their addresses reused too, so without a version only contents tell two apart. A
 * version is not trusted at first sight: if the thread ran meanwhile, the strings may be the previous object's. */
static struct code identify(struct walker *w, u64 address, const struct code *known) {
    struct code code = {.address = address};
    w->torn |= type_of(w, address) != w->layout->code_type;
    u64 version = HAS(w, code_version) ? (u32)GET_INT(w, address, code_version) : 0;
    version = version ? mix(version, GET_WORD(w, address, code_file)) : 0;
    bool is_confirmed = version && known && known->version == version;
    if (is_confirmed) {
        code.identity = known->identity;
    } else {
        describe(w, address, &code);
        code.identity = hash_bytes(w->description.data, w->description.size) + version;
        /* Code whose `checked_in` was cleared can be read twice in one reading, which confirms nothing. */
        is_confirmed = version && known && known->checked_in && known->identity == code.identity;
    }
    if (is_confirmed) {
        code.version = version;
        memset(code.parts, 0, sizeof code.parts);
    }
    if (HAS(w, code_bytecode)) {
        code.bytecode_size = CODE_UNIT * GET_WORD(w, address, object_size);
        code.first_traceable = CODE_UNIT * (u32)GET_INT(w, address, code_first_traceable);
    }
    return code;
}

bool code_is_unchanged(struct walker *w, const struct code *code) {
    return identify(w, code->address, code).identity == code->identity && !w->torn;
}

static void expect_header(struct walker *w, u64 address) {
    u64 last = HAS(w, code_bytecode) ? w->layout->code_first_traceable : w->layout->code_lines;
    snapshot_expect(w, address + w->layout->object_type, last + 8 - w->layout->object_type);
}

void code_expect(struct walker *w, const struct code *code) {
    expect_header(w, code->address);
    for (int i = 0; i < 3; i++)
        snapshot_expect(w, code->parts[i].address, code->parts[i].size);
}

static void list_for_audit(struct walker *w, const struct evidence *evidence, u32 number) {
    if (!code_numbered(w, number)->is_listed)
        buffer_append(evidence->listed, &number, sizeof number);
    code_numbered(w, number)->is_listed = true;
}

u32 code_if_known(struct walker *w, const struct evidence *evidence, u64 address, u64 globals) {
    u32 *number = table_find(&w->code_numbers, evidence->target, address);
    const struct code *code = number ? code_numbered(w, *number) : NULL;
    if (code && code->checked_in == evidence->check)
        return *number;
    if (code && globals && evidence->imports && code->settled_in == evidence->imports && code->globals == globals) {
        list_for_audit(w, evidence, *number);
        return *number;
    }
    code ? code_expect(w, code) : expect_header(w, address);
    return 0;
}

/* Lists code for the audit to settle, once it has stayed unchanged long enough under the same imports and globals. */
static void note_age(struct walker *w, const struct evidence *evidence, u32 number, u64 globals) {
    struct code *code = code_numbered(w, number);
    if (code->seen_in != evidence->imports) {
        code->seen_in = evidence->imports;
        code->seen_since = now();
        code->globals = globals;
        code->is_short_lived = false;
    }
    code->is_short_lived |= code->globals != globals;
    if (!code->is_short_lived && code->settled_in != code->seen_in && now() > code->seen_since + SETTLE_AFTER)
        list_for_audit(w, evidence, number);
}

u32 code_read(struct walker *w, const struct evidence *evidence, u64 address, u64 globals) {
    u32 *known = table_find(&w->code_numbers, evidence->target, address);
    if (known && code_numbered(w, *known)->checked_in == evidence->check)
        return *known;
    struct code found = identify(w, address, known ? code_numbered(w, *known) : NULL);
    if (!w->torn && (!known || code_numbered(w, *known)->identity != found.identity)) {
        found.marks = marks_of(w, address);
        if (w->torn)
            return 0;
        found.sent_as = send_description(w);
        if (known) { /* an address that has been reused once is likely to be reused again */
            found.is_short_lived = code_numbered(w, *known)->was_replaced = true;
            found.seen_in = code_numbered(w, *known)->seen_in;
        }
        buffer_append(&w->codes, &found, sizeof found);
        known = table_entry(&w->code_numbers, evidence->target, address);
        *known = w->codes.size / sizeof found;
    }
    if (w->torn)
        return 0;
    struct code *code = code_numbered(w, *known);
    code->checked_in = evidence->check;
    code->version = found.version;
    code->bytecode_size = found.bytecode_size;
    code->first_traceable = found.first_traceable;
    memcpy(code->parts, found.parts, sizeof found.parts);
    if (evidence->imports)
        note_age(w, evidence, *known, globals);
    return *known;
}
