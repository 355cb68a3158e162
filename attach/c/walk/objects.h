/* Python objects in the open snapshot. An object is its address; 0 is "no such object". */
#pragma once
#include "snapshot.h"

enum kind { OTHER, STR, INT, BYTES, DICT, TUPLE, LIST };

struct dict {
    u64 keys, entries, count, used;
    u64 values; /* of a split dict, else 0 */
    u64 entry_size;
};

#define REFERENCE_TAGS 3 /* from 3.14 on, a frame keeps flags in its references' low bits */

/* For the target of the open snapshot. */
struct name_cache *name_cache(struct walker *w, struct name *name);

u64 type_of(struct walker *w, u64 object);
u64 size_of(struct walker *w, u64 object);
u64 object_item(struct walker *w, u64 sequence, enum kind kind, i64 index);
enum kind kind_of(struct walker *w, u64 object);
bool type_is_named(struct walker *w, u64 type, const char *name);
bool str_matches(struct walker *w, u64 object, const struct name *name);
/* Of the characters: equal for a string and a name that are the same. */
u64 str_digest(struct walker *w, u64 object);
u64 name_digest(const struct name *name);
/* Whether it is `name`, or ends in it after the separator. */
bool str_ends_in(struct walker *w, u64 object, u32 separator, const struct name *name);

bool dict_open(struct walker *w, u64 object, struct dict *dict);
u64 dict_key(struct walker *w, const struct dict *dict, u64 index);
u64 dict_value(struct walker *w, const struct dict *dict, u64 index);
u64 dict_by_name(struct walker *w, u64 object, struct name *name, u64 max_scan);
u64 dict_by_number(struct walker *w, u64 object, i64 number);
/* By one of the target's own strings, which must have been hashed. */
u64 dict_by_str(struct walker *w, u64 object, u64 key);
u64 object_attribute(struct walker *w, u64 object, struct name *name);
/* One step of a label's path: a key, an index or an attribute. */
u64 object_lookup(struct walker *w, u64 object, struct name *name);

/* Starts a value of the wire, and returns the place for its bytes. */
void *append_value(struct buffer *out, enum tag tag, bool cut, u32 size);
/* A value that is our punctuation, not the target's. */
void append_punctuation(struct buffer *out, char mark);
/* Append the object as a wire value. `copy_scalar` says whether it is of a kind we render. */
void copy_str(struct walker *w, u64 object, u64 max_length, struct buffer *out);
void copy_bytes(struct walker *w, u64 object, u64 max_size, struct buffer *out);
bool copy_scalar(struct walker *w, u64 object, u64 max_length, struct buffer *out);
void copy_type_name(struct walker *w, u64 object, struct buffer *out);
