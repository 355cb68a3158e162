#include "blocks.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture.h"
#include "live.h"
#include "walk/walker.h"

#define LABELLED_SIXTEENTHS 3
#define TOTAL_SIXTEENTHS 4

static THREAD_LOCAL struct {
    u64 epoch, seed;
    u32 tid;
} thread;

/* A countdown from an earlier epoch, or a new thread's, was not drawn for this interval. So it is drawn again. */
bool blocks_draw(size_t size) {
    bool is_sampled = true;
    if (thread.epoch != header->seen_epoch) {
        thread.epoch = header->seen_epoch;
        thread.tid = syscall(SYS_gettid);
        thread.seed = mix(now(), thread.tid);
        is_sampled = poisson_gap(&thread.seed, header->interval) <= size;
    }
    countdown = poisson_gap(&thread.seed, header->interval);
    header->taken += is_sampled;
    return is_sampled;
}

void blocks_reseed(void) {
    thread.epoch = countdown = 0;
}

static struct entry *total_for(const void *contents, u32 length, u32 depth, u32 flags, u32 sixteenths) {
    u64 hash = mix(hash_bytes(contents, length), (u64)depth << 32 | flags);
    struct entry *total = entry_intern(TOTAL, hash, contents, length, sixteenths);
    if (total) {
        total->depth = depth;
        total->flags = flags;
    }
    return total;
}

static void add_to(struct entry *total, double objects, u64 size) {
    if (total) {
        total->objects += objects;
        total->bytes += objects * size;
    }
}

struct entry *blocks_take(u64 address, u64 extent, u64 size, bool is_mapping, void *thread_state) {
    const struct capture *seen = capture(thread_state);
    u32 flags = (is_mapping ? MAPPING : 0) | (is_in_pool ? IN_POOL : 0);
    const struct buffer *lasting = &seen->lasting;
    /* As room runs out, new totals are kept without their labels, and then without their stacks. */
    struct entry *total = total_for(lasting->data, lasting->size, seen->depth, flags, LABELLED_SIXTEENTHS)
        ?: total_for(lasting->data, seen->depth * sizeof(struct frame), seen->depth, flags, TOTAL_SIXTEENTHS)
        ?: total_for(&(struct frame){0, STAND_IN_TRUNCATED}, sizeof(struct frame), 1, 0, 16);
    double objects = 1 / poisson_chance(extent, header->interval);
    add_to(total, objects, size);
    struct entry *entry = live_new(address, seen->contents.size, objects * size);
    if (!entry)
        return NULL;
    memcpy(entry->contents, seen->contents.data, seen->contents.size);
    entry->objects = objects;
    entry->block_size = size;
    entry->extent = extent;
    entry->depth = seen->depth;
    entry->total = entry_offset(total);
    entry->time = now();
    entry->tid = thread.tid;
    entry->flags = flags;
    live_add(entry);
    return entry;
}

void blocks_add(u64 address, size_t size, struct entry *old, void *thread_state) {
    bool is_sampled = blocks_draw(size);
    if (is_sampled)
        blocks_remove(address); /* an earlier block at this address may have been freed without the hooks */
    /* A long string that grows by a character is sampled each time. It keeps its stack until its size moves by 1/16. */
    if (is_sampled && old && size - old->extent + size / 16 <= size / 8) {
        live_resize(old, size, 1 / poisson_chance(size, header->interval));
        add_to(entry_at(old->total), old->objects, size);
        old->key = address;
        entry_link(old);
        return;
    }
    if (old)
        live_remove(old);
    struct entry *entry = is_sampled ? blocks_take(address, size, size, false, thread_state) : NULL;
    if (entry)
        entry_link(entry);
}

void blocks_remove(u64 address) {
    struct entry *entry = entry_unlink_block(address);
    if (entry)
        live_remove(entry);
}
