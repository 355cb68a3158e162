#include "context.h"

#include "objects.h"

#define MAX_NODES 4096
#define MAX_LEVELS 8
#define FAN_OUT 32

/* Returns the offset of a bitmap or collision node's pairs, or 0 for an array node. */
static u64 pairs_offset(struct walker *w, u64 type, struct hamt_types *types) {
    static const char *const names[] = {"hamt_bitmap_node", "hamt_collision_node"};
    if (type == types->array)
        return 0;
    for (int i = 0; i < 2; i++)
        if (type == types->pairs[i].type)
            return types->pairs[i].items;
    for (int i = 0; i < 2; i++)
        if (type_is_named(w, type, names[i])) {
            u64 items = GET_WORD(w, type, type_basicsize);
            if (!w->torn) {
                types->pairs[i].type = type;
                types->pairs[i].items = items;
            }
            return items;
        }
    w->torn |= !type_is_named(w, type, "hamt_array_node");
    if (!w->torn)
        types->array = type;
    return 0;
}

/* A ContextVar's hash is its name's hash XOR its address's hash. So the name's hash can be recovered and looked up in a
 * cache, which saves reading the page that the name is on. */
static u64 digest_of_name(struct walker *w, u64 variable) {
    u64 hash = GET_WORD(w, variable, var_hash) ^ (variable >> 4 | variable << 60), key = hash + w->cache_epoch;
    struct known_name *pair = w->known_names[hash % KNOWN_NAMES];
    if (pair[0].key == key || pair[1].key == key)
        return pair[pair[1].key == key].digest;
    u64 name = GET_WORD(w, variable, var_name), digest = str_digest(w, name);
    if (GET_WORD(w, name, str_hash) == hash && !w->torn) {
        pair[1] = pair[0];
        pair[0] = (struct known_name){key, digest};
    }
    return digest;
}

static void collect(struct walker *w, u64 node, struct hamt_types *types, int level) {
    w->torn |= level > MAX_LEVELS || ++w->node_count > MAX_NODES;
    u64 offset = pairs_offset(w, type_of(w, node), types);
    if (!offset) {
        for (u64 i = 0; i < FAN_OUT && !w->torn; i++) {
            u64 child = read_word(w, node + w->layout->object_header + 8 * i);
            if (child)
                collect(w, child, types, level + 1);
        }
        return;
    }
    u64 size = GET_WORD(w, node, object_size);
    w->torn |= size > 2 * FAN_OUT;
    for (u64 i = 0; i + 1 < size && !w->torn && w->variable_count < MAX_VARIABLES; i += 2) {
        u64 variable = read_word(w, node + offset + 8 * i), value = read_word(w, node + offset + 8 * i + 8);
        if (!variable) {
            collect(w, value, types, level + 1);
            continue;
        }
        w->torn |= type_of(w, variable) != w->layout->var_type;
        w->variables[w->variable_count].digest = digest_of_name(w, variable);
        w->variables[w->variable_count].address = variable;
        w->variables[w->variable_count++].value = value;
    }
}

void context_read(struct walker *w, u64 context, struct hamt_types *types) {
    w->variable_count = w->node_count = 0;
    if (!context)
        return;
    w->torn |= type_of(w, context) != w->layout->context_type;
    collect(w, GET_WORD(w, GET_WORD(w, context, context_vars), hamt_root), types, 0);
}
