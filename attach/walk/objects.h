/* Python objects in the open snapshot. An object is its address; 0 is "no such object". */
#pragma once
#include "snapshot.h"

/* These limits are those of attach/cpython/limits.py. */
#define MAX_NAME 4096
#define MAX_LABEL 512
#define MAX_DIGITS 32
#define MAX_SCAN 1024

enum kind { OTHER, STR, INT, BYTES, DICT, TUPLE, LIST };

/* What is remembered of objects holds only in the era in which it was learned. */
extern u64 era;

/* Where one target was found to keep an attribute or a variable. */
#define KNOWN_TARGETS 8
struct known {
    u64 target, era;
    /* In the instances of one class. A class's version changes when it or one of its bases does. */
    struct { u64 type, version, slot_offset, shared_index; bool lacks_it; } class;
    struct { u64 identity, index; } code; /* in the frames of one code object */
};

/* An attribute, key or index to look for. */
struct name {
    const u32 *chars;
    u32 length;
    bool is_prefix, is_number;
    i64 number;
    u64 hint; /* the entry that had it last time */
    struct known known[KNOWN_TARGETS]; /* by a target's serial */
};
#define NAME(text) {.chars = U"" text, .length = sizeof(text) - 1}

struct dict {
    u64 keys, entries, count, used;
    u64 values; /* of a split dict, else 0 */
    u64 entry_size;
};

#define REFERENCE_TAGS 3 /* from 3.14 on, a frame keeps flags in its references' low bits */

/* For the target of the open snapshot. */
struct known *known_of(struct name *name);

u64 type_of(u64 object);
u64 size_of(u64 object);
u64 item(u64 sequence, enum kind kind, i64 index);
enum kind kind_of(u64 object);
bool type_is_named(u64 type, const char *name);
bool str_matches(u64 object, const struct name *name);
/* Of the characters: equal for a string and a name that are the same. */
u64 str_digest(u64 object);
u64 name_digest(const struct name *name);
/* Whether it is `name`, or ends in it after the separator. */
bool str_ends_in(u64 object, u32 separator, const struct name *name);

bool dict_open(u64 object, struct dict *dict);
u64 dict_key(const struct dict *dict, u64 index);
u64 dict_value(const struct dict *dict, u64 index);
u64 dict_by_name(u64 object, struct name *name, u64 max_scan);
u64 dict_by_number(u64 object, i64 number);
/* By one of the target's own strings, which must have been hashed. */
u64 dict_by_str(u64 object, u64 key);
u64 attribute(u64 object, struct name *name);
/* One step of a label's path: a key, an index or an attribute. */
u64 step(u64 object, struct name *name);

/* Append the object as a wire value. `copy_scalar` says whether it is of a kind we render. */
void copy_str(u64 object, u64 max_length, struct buffer *out);
void copy_bytes(u64 object, u64 max_size, struct buffer *out);
bool copy_scalar(u64 object, u64 max_length, struct buffer *out);
void copy_type_name(u64 object, struct buffer *out);
