#include "attributes.h"

/* Type flags and member types, which are part of CPython's stable ABI. */
#define HEAP_TYPE (1u << 9)
#define VALID_VERSION (1u << 19)
#define MEMBER_OBJECT 6
#define MEMBER_OBJECT_EX 16

#define MAX_MEMBERS 64
#define WORD 8

/* Where the instances of a class keep their attributes. */
enum storage { STORAGE_UNKNOWN, STORAGE_ORDINARY, STORAGE_BY_THREAD, STORAGE_UNREADABLE };

struct name_cache *name_cache(struct walker *w, struct name *name) {
    struct name_cache *cache = &name->cache[w->layout->serial % CACHED_TARGETS];
    if (cache->target != w->layout->serial || cache->cache_epoch != w->cache_epoch)
        *cache = (struct name_cache){.target = w->layout->serial, .cache_epoch = w->cache_epoch};
    return cache;
}

/* Returns the name's cache, after resetting its `class` part unless that describes this version of this class. */
static struct name_cache *class_cache(struct walker *w, struct name *name, u64 type) {
    struct name_cache *cache = name_cache(w, name);
    u64 version = (u32)GET_INT(w, type, type_version);
    /* When a class changes, 3.9 clears this flag and leaves the stale version in place. */
    if (HAS(w, frame_lasti) && !(GET_WORD(w, type, type_flags) & VALID_VERSION))
        version = 0;
    if (!version || cache->class.type != type || cache->class.version != version)
        cache->class = (typeof(cache->class)){type, version, ABSENT, ABSENT, false, STORAGE_UNKNOWN};
    return cache;
}

static u64 managed_attribute(struct walker *w, u64 object, u64 type, u64 flags, struct name *name) {
    u64 dict = read_word(w, object - w->layout->managed_dict), values = 0;
    if (dict & 1) /* on 3.12, an odd word here is the address of the values, less one */
        values = dict + 1;
    else if (dict)
        return dict_by_name(w, dict, name, MAX_SCAN);
    else if (HAS(w, managed_values))
        values = read_word(w, object - w->layout->managed_values);
    else if (HAS(w, flag_inline_values) && flags & w->layout->flag_inline_values) {
        values = object + GET_WORD(w, type, type_basicsize);
        if (!GET_BYTE(w, values, values_valid))
            return 0;
    }
    if (!values)
        return 0;
    u64 found = 0;
    struct name_cache *cache = class_cache(w, name, type);
    if (cache->class.shared_index != ABSENT) /* a class's shared keys only grow, so the index stays valid */
        found = read_word(w, values + w->layout->values_items + WORD * cache->class.shared_index);
    struct dict shared;
    if (!found && keys_open(w, GET_WORD(w, type, type_shared_keys), values, &shared) &&
        (found = dict_search(w, &shared, name, MAX_SCAN)) && !w->torn && !name->is_prefix)
        cache->class.shared_index = name->hint;
    return found;
}

static u64 own_attribute(struct walker *w, u64 object, u64 type, struct name *name) {
    u64 flags = GET_WORD(w, type, type_flags);
    if (HAS(w, flag_managed_dict) && flags & w->layout->flag_managed_dict)
        return managed_attribute(w, object, type, flags, name);
    u64 offset = GET_WORD(w, type, type_dictoffset);
    if (!offset)
        return 0;
    if ((i64)offset < 0) { /* a negative offset counts from the end of an object of variable size */
        bool negative;
        u64 count = kind_of(w, object) == INT ? digit_count(w, object, &negative) : size_of(w, object);
        u64 size = GET_WORD(w, type, type_basicsize) + count * GET_WORD(w, type, type_itemsize);
        offset += (size + WORD - 1) / WORD * WORD;
    }
    return dict_by_name(w, read_word(w, object + offset), name, MAX_SCAN);
}

static u64 member_value(struct walker *w, u64 member, u64 object) {
    i32 type = GET_INT(w, member, member_type);
    return type == MEMBER_OBJECT || type == MEMBER_OBJECT_EX ? read_word(w, object + GET_WORD(w, member, member_offset))
                                                             : 0;
}

/* Reads a field that a type written in C exposes, such as a method's __self__. */
static u64 c_member(struct walker *w, u64 object, u64 type, const struct name *name) {
    u64 member = GET_WORD(w, type, type_members), text;
    for (int i = 0; member && i < MAX_MEMBERS && (text = read_word(w, member)); i++, member += w->layout->member_size) {
        u32 same = 0;
        while (same < name->length && read_byte(w, text + same) == name->chars[same] && name->chars[same])
            same++;
        if (same == name->length && (name->is_prefix || !read_byte(w, text + same)))
            return member_value(w, member, object);
    }
    return 0;
}

/* Resolves a class attribute for an instance: to a slot's value, a namedtuple's field, or else the attribute itself. */
static u64 bind(struct walker *w, u64 entry, u64 object, struct name_cache *cache) {
    u64 type = type_of(w, entry);
    if (type == w->layout->member_descriptor_type) {
        u64 member = GET_WORD(w, entry, descriptor_member), value = member_value(w, member, object);
        if (value && !w->torn)
            cache->class.slot_offset = GET_WORD(w, member, member_offset);
        return value;
    }
    if (kind_of(w, object) == TUPLE &&
        (type_is_named(w, type, "_collections._tuplegetter") || type_is_named(w, type, "collections._tuplegetter")))
        return object_item(w, object, TUPLE, bounded(w, GET_WORD(w, entry, object_header)));
    return entry;
}

/* gevent, eventlet and _threading_local each have a class `local` whose values we cannot tell apart by thread. */
static enum storage storage_of(struct walker *w, u64 type) {
    u64 bases = GET_WORD(w, type, type_mro);
    for (i64 i = 0; bases && i < MAX_BASES && (type = object_item(w, bases, TUPLE, i)); i++) {
        if (type_is_named(w, type, "_thread._local"))
            return STORAGE_BY_THREAD;
        if (type_is_named(w, type, "gevent._gevent_clocal.local") || type_is_named(w, type, "local"))
            return STORAGE_UNREADABLE;
    }
    return STORAGE_ORDINARY;
}

/* The dict of one thread's values in a threading.local, or 0 if that thread has not used it. */
static u64 thread_local_values(struct walker *w, u64 local, u64 state) {
    if (!state)
        return 0;
    u64 own = GET_WORD(w, local, local_values);
    if (HAS(w, thread_local_key))
        return dict_by_identity(w, own, GET_WORD(w, state, thread_local_key));
    u64 holder = dict_by_str(w, GET_WORD(w, state, thread_dict), own);
    return holder ? GET_WORD(w, holder, holder_values) : 0;
}

u64 object_attribute(struct walker *w, u64 object, struct name *name) {
    u64 type = type_of(w, object), found = 0;
    bool may_be_local = w->labels && GET_WORD(w, type, type_getattr) != w->layout->generic_getattr;
    struct name_cache *cache = may_be_local ? class_cache(w, name, type) : NULL;
    if (cache && cache->class.storage != STORAGE_ORDINARY) {
        enum storage storage = cache->class.storage ?: storage_of(w, type);
        cache->class.storage = w->torn ? STORAGE_UNKNOWN : storage;
        u64 values = storage == STORAGE_BY_THREAD ? thread_local_values(w, object, w->thread_state) : 0;
        if (storage != STORAGE_ORDINARY && (!values || (found = dict_by_name(w, values, name, MAX_SCAN))))
            return found;
    }
    if ((found = own_attribute(w, object, type, name)))
        return found;
    if (!(GET_WORD(w, type, type_flags) & HEAP_TYPE))
        return c_member(w, object, type, name);
    cache = cache ?: class_cache(w, name, type);
    if (cache->class.slot_offset != ABSENT)
        return read_word(w, object + cache->class.slot_offset);
    if (cache->class.lacks_it)
        return 0;
    u64 bases = GET_WORD(w, type, type_mro);
    for (i64 i = 0; bases && i < MAX_BASES && (type = object_item(w, bases, TUPLE, i)); i++)
        if (GET_WORD(w, type, type_flags) & HEAP_TYPE &&
            (found = dict_by_name(w, GET_WORD(w, type, type_dict), name, MAX_SCAN)))
            return bind(w, found, object, cache);
    cache->class.lacks_it = !w->torn;
    return 0;
}

bool is_thread_local(struct walker *w, u64 object, struct name *name) {
    const struct name_cache *cache = name_cache(w, name);
    return cache->class.storage == STORAGE_BY_THREAD && cache->class.type == type_of(w, object);
}

u64 object_lookup(struct walker *w, u64 object, struct name *name) {
    enum kind kind = kind_of(w, object);
    if (name->is_number && (kind == TUPLE || kind == LIST))
        return object_item(w, object, kind, name->number);
    if (kind == DICT) {
        u64 found = name->is_number ? dict_by_number(w, object, name->number) : 0;
        if (found || (found = dict_by_name(w, object, name, MAX_SCAN)) || type_of(w, object) == w->layout->dict_type)
            return found;
    }
    return object_attribute(w, object, name);
}

static bool copy_uuid(struct walker *w, u64 object, struct buffer *out) {
    w->uuid_int.chars = U"int";
    w->uuid_int.length = 3;
    u64 number = object_attribute(w, object, &w->uuid_int);
    return number && kind_of(w, number) == INT && copy_int(w, number, TAG_UUID, out);
}

bool copy_scalar(struct walker *w, u64 object, u64 max_length, struct buffer *out) {
    u64 type = type_of(w, object);
    enum kind kind;
    if (object == w->layout->none)
        append_value(out, TAG_NONE, false, 0);
    else if (type == w->layout->bool_type)
        append_value(out, object == w->layout->true_object ? TAG_TRUE : TAG_FALSE, false, 0);
    else if (type == w->layout->float_type)
        copy_value(w, TAG_FLOAT, false, object + w->layout->float_value, sizeof(double), out);
    else if ((kind = kind_of(w, object)) == STR)
        copy_str(w, object, max_length, out);
    else if (kind == BYTES)
        copy_bytes(w, object, max_length, out);
    else if (kind == INT)
        return copy_int(w, object, TAG_INT, out);
    else
        return type_is_named(w, type, "UUID") && copy_uuid(w, object, out);
    return true;
}
