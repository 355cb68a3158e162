#include "code.h"

#include <string.h>

#include "wire.h"

#define MAX_LINE_TABLE (4 << 20)
#define CODE_UNIT 2
#define MAX_PATTERNS 64
#define MAX_CODES 50000
#define SETTLE_AFTER (400 * MILLISECOND)

static struct { struct name function, file; } patterns[MAX_PATTERNS];
static u32 pattern_count;
static struct table numbers, descriptions;
static struct buffer codes, description;

struct code *code_numbered(u32 number)
{
    return (struct code *)codes.data + number - 1;
}

static bool same_name(const struct name *a, const struct name *b)
{
    return a->length == b->length && !memcmp(a->chars, b->chars, a->length * sizeof *a->chars);
}

u64 code_add_pattern(struct name function, struct name file)
{
    for (u32 i = 0; i < pattern_count; i++)
        if (same_name(&patterns[i].function, &function) && same_name(&patterns[i].file, &file))
            return 1ull << i;
    if (pattern_count == MAX_PATTERNS)
        return 0;
    patterns[pattern_count].function = function;
    patterns[pattern_count].file = file;
    return 1ull << pattern_count++;
}

static u64 marks_of(u64 code)
{
    u64 marks = 0, function = read_word(code + layout->code_name), file = read_word(code + layout->code_file);
    for (u32 i = 0; i < pattern_count; i++)
        if (str_ends_in(function, '.', &patterns[i].function) && str_ends_in(file, '/', &patterns[i].file))
            marks |= 1ull << i;
    return marks;
}

u64 code_new_check(void)
{
    static u64 checks;
    return ++checks;
}

void code_forget_all(void)
{
    table_clear(&numbers);
    table_clear(&descriptions);
    codes.size = 0;
}

bool code_cache_is_full(void)
{
    return codes.size > MAX_CODES * sizeof(struct code);
}

/* Fills `description`, and notes in `code` where its parts lie. */
static void describe(u64 address, struct code *code)
{
    i32 head[] = {read_int(address + layout->code_first_line), layout->line_format};
    u64 fields[] = {layout->code_name, layout->code_file, layout->code_lines};
    description.size = 0;
    buffer_append(&description, head, sizeof head);
    for (int i = 0; i < 3; i++) {
        u64 object = read_word(address + fields[i]), start = description.size;
        if (fields[i] == layout->code_lines)
            copy_bytes(object, MAX_LINE_TABLE, &description);
        else
            copy_str(object, MAX_NAME, &description);
        code->parts[i].address = object;
        code->parts[i].size = layout->str_ascii_data + description.size - start;
    }
}

/* Forks have the same code as each other. */
static u32 send_description(void)
{
    u32 *number = table_entry(&descriptions, hash_bytes(description.data, description.size), description.size);
    if (!*number) {
        *number = descriptions.count;
        wire_record(CODE, NULL, 0, &description);
    }
    return *number;
}

/* The addresses of its strings are reused as soon as its own. Without a version, only the contents tell two apart.
 * Nor is a version believed at first sight: if the thread ran meanwhile, the strings may have been the last owner's. */
static struct code identify(u64 address, const struct code *known)
{
    struct code code = {.address = address};
    torn |= type_of(address) != layout->code_type;
    u64 version = HAS(code_version) ? (u32)read_int(address + layout->code_version) : 0;
    version = version ? mix(version, read_word(address + layout->code_file)) : 0;
    bool is_confirmed = version && known && known->version == version;
    if (is_confirmed) {
        code.identity = known->identity;
    } else {
        describe(address, &code);
        code.identity = hash_bytes(description.data, description.size) + version;
        /* Code that has lost its check may be met again within one reading, which proves nothing. */
        is_confirmed = version && known && known->checked_in && known->identity == code.identity;
    }
    if (is_confirmed) {
        code.version = version;
        memset(code.parts, 0, sizeof code.parts);
    }
    if (HAS(code_bytecode)) {
        code.bytecode_size = CODE_UNIT * read_word(address + layout->object_size);
        code.first_traceable = CODE_UNIT * (u32)read_int(address + layout->code_first_traceable);
    }
    return code;
}

bool code_is_unchanged(const struct code *code)
{
    return identify(code->address, code).identity == code->identity && !torn;
}

static void expect_header(u64 address)
{
    u64 last = HAS(code_bytecode) ? layout->code_first_traceable : layout->code_lines;
    snapshot_expect(address + layout->object_type, last + 8 - layout->object_type);
}

void code_expect(const struct code *code)
{
    expect_header(code->address);
    for (int i = 0; i < 3; i++)
        snapshot_expect(code->parts[i].address, code->parts[i].size);
}

static void list(const struct evidence *evidence, u32 number)
{
    if (!code_numbered(number)->is_listed)
        buffer_append(evidence->listed, &number, sizeof number);
    code_numbered(number)->is_listed = true;
}

u32 code_if_known(const struct evidence *evidence, u64 address, u64 globals)
{
    u32 *number = table_find(&numbers, evidence->target, address);
    const struct code *code = number ? code_numbered(*number) : NULL;
    if (code && code->checked_in == evidence->check)
        return *number;
    if (code && globals && evidence->imports && code->settled_in == evidence->imports && code->globals == globals) {
        list(evidence, *number);
        return *number;
    }
    code ? code_expect(code) : expect_header(address);
    return 0;
}

/* The audit settles code that has been found the same, under the same imports and globals, for long enough. */
static void age(const struct evidence *evidence, u32 number, u64 globals)
{
    struct code *code = code_numbered(number);
    if (code->seen_in != evidence->imports) {
        code->seen_in = evidence->imports;
        code->seen_since = now();
        code->globals = globals;
        code->is_fleeting = false;
    }
    code->is_fleeting |= code->globals != globals;
    if (!code->is_fleeting && code->settled_in != code->seen_in && now() > code->seen_since + SETTLE_AFTER)
        list(evidence, number);
}

u32 code_read(const struct evidence *evidence, u64 address, u64 globals)
{
    u32 *known = table_find(&numbers, evidence->target, address);
    if (known && code_numbered(*known)->checked_in == evidence->check)
        return *known;
    struct code found = identify(address, known ? code_numbered(*known) : NULL);
    if (!torn && (!known || code_numbered(*known)->identity != found.identity)) {
        found.marks = marks_of(address);
        if (torn)
            return 0;
        found.sent_as = send_description();
        if (known) { /* where one has been replaced, so may the next */
            found.is_fleeting = code_numbered(*known)->was_replaced = true;
            found.seen_in = code_numbered(*known)->seen_in;
        }
        buffer_append(&codes, &found, sizeof found);
        known = table_entry(&numbers, evidence->target, address);
        *known = codes.size / sizeof found;
    }
    if (torn)
        return 0;
    struct code *code = code_numbered(*known);
    code->checked_in = evidence->check;
    code->version = found.version;
    code->bytecode_size = found.bytecode_size;
    code->first_traceable = found.first_traceable;
    memcpy(code->parts, found.parts, sizeof found.parts);
    if (evidence->imports)
        age(evidence, *known, globals);
    return *known;
}
