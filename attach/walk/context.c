#include "context.h"

#define MAX_NODES 4096
#define MAX_LEVELS 8
#define FAN_OUT 32
#define KNOWN_NAMES 64

struct variable variables[MAX_VARIABLES];
u32 variable_count;
static u32 node_count;

/* Where a bitmap or collision node's pairs start; 0 for an array node. */
static u64 pairs_offset(u64 type, struct hamt_types *types)
{
    static const char *const names[] = {"hamt_bitmap_node", "hamt_collision_node"};
    if (type == types->array)
        return 0;
    for (int i = 0; i < 2; i++)
        if (type == types->pairs[i].type)
            return types->pairs[i].items;
    for (int i = 0; i < 2; i++)
        if (type_is_named(type, names[i])) {
            u64 items = read_word(type + layout->type_basicsize);
            if (!torn) {
                types->pairs[i].type = type;
                types->pairs[i].items = items;
            }
            return items;
        }
    torn |= !type_is_named(type, "hamt_array_node");
    if (!torn)
        types->array = type;
    return 0;
}

/* A variable's hash is that of its name, crossed with that of its address. So it says which name it has, and spares us
 * the page that the name is on. */
static u64 digest_of_name(u64 variable)
{
    static struct known_name { u64 key, digest; } known[KNOWN_NAMES][2];
    u64 hash = read_word(variable + layout->var_hash) ^ (variable >> 4 | variable << 60), key = hash + era;
    struct known_name *pair = known[hash % KNOWN_NAMES];
    if (pair[0].key == key || pair[1].key == key)
        return pair[pair[1].key == key].digest;
    u64 name = read_word(variable + layout->var_name), digest = str_digest(name);
    if (read_word(name + layout->str_hash) == hash && !torn) {
        pair[1] = pair[0];
        pair[0] = (struct known_name){key, digest};
    }
    return digest;
}

static void collect(u64 node, struct hamt_types *types, int level)
{
    torn |= level > MAX_LEVELS || ++node_count > MAX_NODES;
    u64 offset = pairs_offset(type_of(node), types);
    if (!offset) {
        for (u64 i = 0; i < FAN_OUT && !torn; i++) {
            u64 child = read_word(node + layout->object_header + 8 * i);
            if (child)
                collect(child, types, level + 1);
        }
        return;
    }
    u64 size = read_word(node + layout->object_size);
    torn |= size > 2 * FAN_OUT;
    for (u64 i = 0; i + 1 < size && !torn && variable_count < MAX_VARIABLES; i += 2) {
        u64 variable = read_word(node + offset + 8 * i), value = read_word(node + offset + 8 * i + 8);
        if (!variable) {
            collect(value, types, level + 1);
            continue;
        }
        torn |= type_of(variable) != layout->var_type;
        variables[variable_count].digest = digest_of_name(variable);
        variables[variable_count++].value = value;
    }
}

void context_read(u64 context, struct hamt_types *types)
{
    variable_count = node_count = 0;
    if (!context)
        return;
    torn |= type_of(context) != layout->context_type;
    collect(read_word(read_word(context + layout->context_vars) + layout->hamt_root), types, 0);
}
