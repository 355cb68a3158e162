#include "naming.h"

#include <string.h>

#include "attributes.h"
#include "locals.h"

#define MAX_FAILURES 3
#define MAX_ATTRIBUTE 64

/* The way from a frame to an object. A search is slow, so the last path of each instruction is kept and tried first. */
union path {
    struct {
        u8 root; /* the index of a local, or of a global among the code's names */
        u8 attributes[2]; /* indices among those names, counted from 1; or 0 */
        bool is_local : 1, is_item : 1, is_found : 1;
        u8 failures : 2;
    };
    u32 packed;
};

static u64 mentioned(struct walker *w, const struct place *place, u32 index) {
    return index < MAX_MENTIONED ? object_item(w, GET_WORD(w, place->code, code_names), TUPLE, index) : 0;
}

static u64 root_name(struct walker *w, const struct place *place, union path path) {
    return path.is_local ? local_name_at(w, place->code, path.root) : mentioned(w, place, path.root);
}

static u64 root_of(struct walker *w, const struct place *place, union path path) {
    return path.is_local ? local_at(w, place->frame, path.root)
                         : dict_by_str(w, GET_WORD(w, place->frame, frame_globals), root_name(w, place, path));
}

static u64 attribute_of(struct walker *w, u64 object, u64 key) {
    u64 type = type_of(w, object);
    if (type_is_named(w, type, "module")) /* its dict is large, and has every key's hash */
        return dict_by_str(w, read_word(w, object + GET_WORD(w, type, type_dictoffset)), key);
    u32 chars[MAX_ATTRIBUTE];
    struct name name = {.chars = chars, .length = str_copy_chars(w, key, chars, MAX_ATTRIBUTE)};
    return name.length ? object_attribute(w, object, &name) : 0;
}

static bool contains(struct walker *w, u64 container, u64 object) {
    struct dict dict;
    enum kind kind = kind_of(w, container);
    u64 count = dict_open(w, container, &dict) ? dict.count : kind == LIST || kind == TUPLE ? size_of(w, container) : 0;
    for (u64 i = 0; i < MIN(count, MAX_SCAN) && !w->torn; i++)
        if ((kind == DICT ? dict_value(w, &dict, i) : object_item(w, container, kind, i)) == object)
            return true;
    return false;
}

static bool leads_to(struct walker *w, const struct place *place, union path path, u64 object) {
    u64 value = root_of(w, place, path);
    for (int i = 0; i < 2 && value && path.attributes[i]; i++)
        value = attribute_of(w, value, mentioned(w, place, path.attributes[i] - 1));
    return path.is_item ? value && contains(w, value, object) : value == object;
}

static bool may_have_attributes(struct walker *w, u64 object) {
    u64 type = type_of(w, object);
    return kind_of(w, object) == OTHER && type != w->layout->function_type && type != w->layout->builtin_type &&
           object != w->layout->none;
}

struct search {
    u64 wanted;
    u32 count;
    struct candidate {
        u64 object;
        union path path;
    } candidates[MAX_CANDIDATES];
    union path found;
};

/* Other threads may be freeing what we read, so a failed read only rules one candidate out. */
static void consider(struct walker *w, struct search *search, u64 object, union path path) {
    path.is_found = true;
    if (object == search->wanted)
        search->found = path;
    else if (object && !w->torn && search->count < MAX_CANDIDATES)
        search->candidates[search->count++] = (struct candidate){object, path};
    w->torn = false;
}

/* Shorter names come first, and containers last. */
static union path search_for(struct walker *w, const struct place *place, u64 object) {
    struct search search;
    search.wanted = object;
    search.count = search.found.packed = 0;
    for (int is_local = 2; is_local--;)
        for (u8 root = 0; root < MAX_MENTIONED && !search.found.is_found; root++) {
            union path path = {.root = root, .is_local = is_local};
            if (!root_name(w, place, path))
                break;
            consider(w, &search, root_of(w, place, path), path);
        }
    for (u32 i = 0, lookups = 0; i < search.count && !search.found.is_found; i++, w->torn = false) {
        struct candidate from = search.candidates[i];
        u32 step = from.path.attributes[0] != 0;
        bool goes_on = !from.path.attributes[1] && may_have_attributes(w, from.object);
        for (u64 key, n = 0;
             goes_on && !search.found.is_found && lookups++ < MAX_LOOKUPS && (key = mentioned(w, place, n));) {
            from.path.attributes[step] = ++n;
            consider(w, &search, attribute_of(w, from.object, key), from.path);
        }
    }
    for (u32 i = 0; i < search.count && !search.found.is_found; i++, w->torn = false)
        if (contains(w, search.candidates[i].object, object)) {
            search.found = search.candidates[i].path;
            search.found.is_item = true;
        }
    return search.found;
}

static void append_path(struct walker *w, const struct place *place, union path path, struct buffer *out) {
    u64 root = root_name(w, place, path);
    if (path.attributes[0] && str_matches(w, root, &(struct name)NAME("self")))
        copy_class_name(w, type_of(w, root_of(w, place, path)), out);
    else
        copy_str(w, root, MAX_LOCAL_TEXT, out);
    for (int i = 0; i < 2 && path.attributes[i]; i++) {
        append_punctuation(out, '.');
        copy_str(w, mentioned(w, place, path.attributes[i] - 1), MAX_ATTRIBUTE, out);
    }
    if (path.is_item)
        memcpy(append_value(out, TAG_MARK, false, 2), "[]", 2);
}

static union path find(struct walker *w, const struct place *place, u64 key, u64 offset, u64 object) {
    const u32 *known = table_find(&w->name_paths, key, offset);
    union path last = {.packed = known ? *known : 0};
    if (last.is_found && leads_to(w, place, last, object))
        return last;
    w->torn = false;
    if (last.failures == MAX_FAILURES)
        return (union path){0};
    union path path = search_for(w, place, object);
    last.failures++;
    *table_entry(&w->name_paths, key, offset) = path.is_found ? path.packed : last.packed;
    return path;
}

bool naming_reaches(struct walker *w, const struct place *place, u64 key, u64 object) {
    return find(w, place, key, WHOLE_CODE, object).is_found;
}

void naming_append(struct walker *w, u32 at, u64 object, struct buffer *out) {
    union path path = find(w, &w->places[at], w->stack->frames[at].code, w->stack->frames[at].offset, object);
    size_t start = out->size;
    if (path.is_found)
        append_path(w, &w->places[at], path, out);
    out->size = w->torn ? start : out->size;
    w->torn = false;
}
