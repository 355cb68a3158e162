#include "labels.h"

#include <string.h>

#include "wire.h"

#define MAX_LABELS 64
#define MAX_VARIABLES 1024
#define MAX_NODES 4096
#define MAX_LEVELS 8
#define FAN_OUT 32

static struct buffer plans;
static struct { u64 name, value; } variables[MAX_VARIABLES];
static u32 variable_count, node_count, label_count;

void labels_add_plan(const struct plan *plan)
{
    buffer_append(&plans, plan, sizeof *plan);
}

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
        variables[variable_count].name = read_word(variable + layout->var_name);
        variables[variable_count++].value = value;
    }
}

/* Completes the label whose key was appended at `start`, or takes that key back. */
static void finish_label(size_t start, u64 value, struct buffer *out)
{
    if (label_count < MAX_LABELS && copy_scalar(value, out))
        label_count++;
    else
        out->size = start;
}

static void spread(u64 object, struct buffer *out)
{
    struct dict dict;
    if (!dict_open(object, &dict))
        return;
    u64 live = 0;
    for (u64 i = 0; i < MIN(dict.count, MAX_SCAN) && !torn; i++) {
        u64 key = dict_key(&dict, i), value = dict_value(&dict, i);
        if (!key || !value)
            continue;
        live++;
        if (label_count < MAX_LABELS && kind_of(key) == STR) {
            size_t start = out->size;
            copy_str(key, MAX_LABEL, out);
            finish_label(start, value, out);
        }
    }
    torn |= dict.count <= MAX_SCAN && live != dict.used;
}

static void run(struct plan *plan, u64 value, struct buffer *out)
{
    for (u32 i = 0; i < plan->step_count && value; i++)
        value = step(value, &plan->steps[i]);
    if (value && !plan->key.length) {
        spread(value, out);
    } else if (value) {
        size_t start = out->size;
        memcpy(wire_value(out, TAG_UCS4, false, 4 * plan->key.length), plan->key.chars, 4 * plan->key.length);
        finish_label(start, value, out);
    }
}

void labels_read(u64 thread_state, struct hamt_types *types, struct buffer *out)
{
    u64 context = HAS(thread_context) && plans.size ? read_word(thread_state + layout->thread_context) : 0;
    if (!context)
        return;
    torn |= type_of(context) != layout->context_type;
    variable_count = node_count = label_count = 0;
    collect(read_word(read_word(context + layout->context_vars) + layout->hamt_root), types, 0);
    for (struct plan *plan = (struct plan *)plans.data; (u8 *)plan < plans.data + plans.size; plan++)
        for (u32 i = 0; i < variable_count && !torn; i++)
            if (str_matches(variables[i].name, &plan->variable))
                run(plan, variables[i].value, out);
}
