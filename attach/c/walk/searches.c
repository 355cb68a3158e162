#include "searches.h"

#include "attributes.h"

#define MAX_TYPE_NAME 128
#define USER_SPACE (1ull << 48)
#define KEEP_BITS 33 /* a result is kept for 2^33 ns, about 9 s, as a program can add to its routes */

struct search {
    struct name *list, *key;
    u64 wanted, digest; /* the digest is 0 unless a str is wanted */
    u64 item;
    u32 count, visits;
};

static bool is_wanted(struct walker *w, const struct search *search, u64 value) {
    return value == search->wanted || (value && search->digest && str_digest(w, value) == search->digest);
}

static void visit(struct walker *w, struct search *search, u64 holder, int depth) {
    u64 items = object_attribute(w, holder, search->list), item;
    enum kind kind = items ? kind_of(w, items) : OTHER;
    for (i64 i = 0; (kind == LIST || kind == TUPLE) && !w->torn && (item = object_item(w, items, kind, i)); i++) {
        if (++search->visits > MAX_SCAN)
            return;
        u64 value = object_lookup(w, item, search->key);
        if (is_wanted(w, search, value)) {
            search->item = item;
            search->count++;
        } else if (value && depth + 1 < MAX_SEARCH_DEPTH && type_of(w, value) != w->layout->function_type &&
                   kind_of(w, value) == OTHER && !is_class(w, value)) {
            visit(w, search, value, depth + 1);
        }
    }
}

/* A search reads every item, which is too slow for each sample. So its result is kept, and only checked. */
u64 search_only_item(struct walker *w, u64 root, struct name *list, struct name *key, u64 wanted) {
    struct search search = {list, key, wanted, kind_of(w, wanted) == STR ? str_digest(w, wanted) : 0, 0, 0, 0};
    u64 hash = mix(mix(w->layout->serial, root), mix(search.digest ?: wanted, name_digest(list) + name_digest(key)));
    u64 stamp = mix(mix(hash, w->cache_epoch), (now() + hash) >> KEEP_BITS);
    struct found_item *known = &w->found_items[hash % FOUND_ITEMS];
    if (known->search == stamp && (!known->item || is_wanted(w, &search, object_lookup(w, known->item, key))))
        return known->item;
    visit(w, &search, root, 0);
    u64 item = search.count == 1 && search.visits <= MAX_SCAN ? search.item : 0;
    *known = (struct found_item){w->torn ? 0 : stamp, item};
    return item;
}

static bool may_be_pointer(u64 word) {
    return word >= PAGE && word < USER_SPACE && !(word % 8);
}

static bool has_own_name(struct walker *w, u64 type, const struct name *name) {
    u64 text = GET_WORD(w, type, type_name), own = text, end = text;
    for (u8 each; end < text + MAX_TYPE_NAME && (each = read_byte(w, end)); end++)
        own = each == '.' ? end + 1 : own;
    for (u32 i = 0; i < name->length; i++)
        if (own + i == end || read_byte(w, own + i) != name->chars[i])
            return false;
    return name->is_prefix || own + name->length == end;
}

u64 search_member(struct walker *w, u64 object, const struct name *class) {
    u64 size = MIN(GET_WORD(w, type_of(w, object), type_basicsize), 8 * MAX_MEMBER_WORDS);
    for (u64 at = w->layout->object_header; at < size && !w->torn; at += 8) {
        u64 field = read_word(w, object + at);
        if (!may_be_pointer(field) || w->torn)
            continue;
        u64 type = type_of(w, field);
        bool matches = may_be_pointer(type) && is_class(w, type) && has_own_name(w, type, class) && !w->torn;
        w->torn = false; /* the field need not be an object, nor even a pointer */
        if (matches)
            return field;
    }
    return 0;
}
