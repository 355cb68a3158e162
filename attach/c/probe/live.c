#include "live.h"

#include <string.h>

static u64 moment;
static u32 kept; /* the offset of the first of the blocks that are in the table only for the sake of the peak */
static u64 sums[(MAPPING | IN_POOL) + 1]; /* of the live blocks, by their flags */

static void count(const struct entry *block, int sign) {
    sums[block->flags] += sign * (i64)block->bytes;
    header->live = sums[0] + sums[MAPPING] + MAX(sums[IN_POOL], sums[MAPPING | IN_POOL]);
}

static void begin(struct entry *block) {
    block->since = ++moment;
    block->bytes = (u64)(block->objects * block->block_size + 0.5);
    count(block, 1);
}

static void keep(struct entry *block) {
    block->until = ++moment;
    block->next = kept;
    kept = entry_offset(block);
}

static bool is_in_peak(const struct entry *block) {
    return block->since <= header->peak_moment;
}

static void lose(u64 bytes) {
    header->unrecorded++;
    header->unrecorded_bytes += bytes;
}

struct entry *live_new(u64 key, size_t length, u64 bytes) {
    struct entry *block, *old;
    while (!(block = entry_new(BLOCK, key, length, 16)) && (old = entry_at(kept))) {
        kept = old->next;
        lose(old->bytes);
        entry_free(old);
    }
    if (!block)
        lose(bytes);
    return block;
}

void live_add(struct entry *block) {
    begin(block);
    entry_publish(block);
}

void live_remove(struct entry *block) {
    count(block, -1);
    is_in_peak(block) ? keep(block) : entry_free(block);
}

/* The block stays where it is, so that a reader cannot miss it. A copy keeps its old size for the peak. */
void live_resize(struct entry *block, u64 size, double objects) {
    struct entry *copy = is_in_peak(block) && block->bytes ? live_new(block->key, block->length, block->bytes) : NULL;
    if (copy)
        entry_copy(copy, block);
    count(block, -1);
    block->block_size = size;
    block->objects = objects;
    begin(block);
    if (copy) {
        keep(copy);
        entry_publish(copy);
    }
}

void live_restart_peak(void) {
    __atomic_store_n(&header->peak_moment, moment, __ATOMIC_SEQ_CST);
    header->peak = header->live;
    header->peak_time = now();
}

void live_note_peak(void) {
    if (header->live <= header->peak)
        return;
    live_restart_peak();
    for (struct entry *block; (block = entry_at(kept));) {
        kept = block->next;
        entry_free(block);
    }
}

void live_forget(void) {
    kept = header->live = 0;
    memset(sums, 0, sizeof sums);
    live_restart_peak();
}
