#include "own_memory.h"

#include <string.h>

#include "loaded.h"
#include "lock.h"

#define MAX_CERTAIN 4096 /* the oldest arenas have most of what stacks and labels need */

/* The highest come first, because the kernel hands out addresses downwards. */
static struct range certain[MAX_CERTAIN];
static u32 certain_count;
static volatile bool is_in_doubt; /* something could not be removed */

static u32 first_starting_at_or_below(u64 address) {
    u32 low = 0, high = certain_count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        certain[middle].start <= address ? (high = middle) : (low = middle + 1);
    }
    return low;
}

/* Until the lock has an owner, Python is starting, and has only one thread. */
static bool change(u64 start, u64 end) {
    bool is_shared = lock_owner();
    if (is_shared && !lock_take())
        return false;
    u32 at = first_starting_at_or_below(start);
    if (end && certain_count < MAX_CERTAIN) {
        memmove(certain + at + 1, certain + at, (certain_count++ - at) * sizeof *certain);
        certain[at] = (struct range){start, end};
    } else if (!end && at < certain_count && certain[at].start == start) {
        memmove(certain + at, certain + at + 1, (--certain_count - at) * sizeof *certain);
    }
    if (is_shared)
        lock_give();
    return true;
}

void own_memory_add(const void *start, size_t size) {
    if (start && !is_in_doubt)
        change((u64)start, (u64)start + size);
}

void own_memory_remove(const void *start) {
    if (!is_in_doubt && !change((u64)start, 0))
        is_in_doubt = true;
}

static bool is_certain(struct iovec range) {
    u32 at = first_starting_at_or_below((u64)range.iov_base);
    return !is_in_doubt && at < certain_count && range_has(certain[at], range.iov_base) &&
           range.iov_len <= certain[at].end - (u64)range.iov_base;
}

static size_t read_ranges(const struct memory *memory, void *into, size_t size, const struct iovec *ranges,
                          size_t count) {
    static struct iovec local[MAX_RANGES], remote[MAX_RANGES];
    size_t asked = 0, done = 0;
    (void)memory;
    for (const struct iovec *each = ranges; each < ranges + MIN(count, MAX_RANGES) && done < size; each++) {
        struct iovec range = {each->iov_base, MIN(each->iov_len, size - done)};
        if (is_certain(range)) {
            memcpy((u8 *)into + done, range.iov_base, range.iov_len);
        } else {
            local[asked] = (struct iovec){(u8 *)into + done, range.iov_len};
            remote[asked++] = range;
        }
        done += range.iov_len;
    }
    size_t got = asked ? MAX(process_vm_readv(lock_owner(), local, asked, remote, asked, 0), 0) : 0;
    for (const struct iovec *each = local; each < local + asked; got -= each++->iov_len)
        if (got < each->iov_len)
            return (u8 *)each->iov_base - (u8 *)into + got;
    return done;
}

const struct memory own_memory = {read_ranges};
