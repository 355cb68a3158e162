#include "samples.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture.h"
#include "walk/walker.h"

#define IDLE_GAP (64 << 10) /* while sampling is off, the bytes between checks of whether it is on again */
#define LABELLED_SIXTEENTHS 3
#define TOTAL_SIXTEENTHS 4

THREAD_LOCAL i64 countdown;
struct python python;

static THREAD_LOCAL struct {
    u64 epoch, seed;
    u32 tid;
} thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_ended;
static jmp_buf escape;

void out_of_memory(void) {
    _longjmp(escape, 1);
}

/* Takes the lock, and returns whether the table may be changed. Blocks that are freed at shutdown stay in it. */
static bool enter(void) {
    pthread_mutex_lock(&lock);
    if (!has_ended && python.is_finalizing())
        header->is_final = has_ended = true;
    u64 epoch = has_ended ? 0 : header->epoch;
    if (!has_ended && epoch != header->seen_epoch) {
        table_empty();
        capture_forget();
        __atomic_store_n(&header->seen_epoch, epoch, __ATOMIC_RELEASE);
    }
    return epoch & 1;
}

static struct entry *total_for(const u8 *contents, u32 length, u32 depth, u32 sixteenths) {
    u64 hash = mix(hash_bytes(contents, length), depth);
    struct entry *total = entry_find(TOTAL, hash);
    if (!total && (total = entry_new(TOTAL, hash, length, sixteenths))) {
        memcpy(total->contents, contents, length);
        total->depth = depth;
        entry_publish(total);
    }
    return total;
}

static void weigh(struct entry *entry, struct entry *total, size_t size) {
    double objects = 1 / poisson_chance(size, header->interval);
    if (entry) {
        entry->block_size = size;
        entry->objects = objects;
        entry->bytes = objects * size;
    }
    if (total) {
        total->objects += objects;
        total->bytes += objects * size;
    }
}

static void take(u64 block, size_t size) {
    const struct capture *seen = capture(python.thread_state());
    /* As room runs out, new totals are kept without their labels, and then without their stacks. */
    struct entry *total = total_for(seen->lasting.data, seen->lasting.size, seen->depth, LABELLED_SIXTEENTHS)
        ?: total_for(seen->lasting.data, seen->depth * sizeof(struct frame), seen->depth, TOTAL_SIXTEENTHS)
        ?: total_for((u8 *)&(struct frame){0, 0}, sizeof(struct frame), 1, 16);
    struct entry *entry = entry_new(BLOCK, block, seen->contents.size, 16);
    weigh(entry, total, size);
    header->unrecorded += !entry;
    if (!entry)
        return;
    memcpy(entry->contents, seen->contents.data, seen->contents.size);
    entry->depth = seen->depth;
    entry->walked_size = size;
    entry->total = entry_offset(total);
    entry->time = now();
    entry->tid = thread.tid;
    entry_publish(entry);
}

/* Restarts the countdown, and returns whether to sample. One from an earlier epoch, or a new thread's, is redrawn. */
static bool draw(size_t size) {
    bool is_sampled = true;
    if (thread.epoch != header->seen_epoch) {
        thread.epoch = header->seen_epoch;
        thread.tid = syscall(SYS_gettid);
        thread.seed = mix(now(), thread.tid);
        is_sampled = poisson_gap(&thread.seed, header->interval) <= size;
    }
    countdown = poisson_gap(&thread.seed, header->interval) - 1;
    return is_sampled;
}

static void sample_locked(u64 block, size_t size, struct loan loan) {
    struct entry *old = loan.epoch == header->seen_epoch ? loan.entry : NULL;
    bool is_sampled = draw(size) && block;
    header->taken += is_sampled;
    /* A long string that grows by a character is sampled each time. It keeps its stack until its size moves by 1/16. */
    if (is_sampled && old && size - old->walked_size + size / 16 <= size / 8) {
        old->key = block;
        weigh(old, entry_at(old->total), size);
        entry_link(old);
        return;
    }
    if (old)
        entry_free(old);
    if (!is_sampled)
        return;
    if ((old = entry_unlink(BLOCK, block))) /* an earlier block at this address was freed without the hooks */
        entry_free(old);
    take(block, size);
}

void sample_block(void *block, size_t size, struct loan loan) {
    int error = errno;
    countdown = IDLE_GAP;
    if (enter()) {
        if (!_setjmp(escape))
            sample_locked((u64)block, size, loan);
        else
            header->has_failed = has_ended = true;
    }
    pthread_mutex_unlock(&lock);
    errno = error;
}

struct loan sample_borrow(void *block) {
    struct loan loan = {0};
    if (enter())
        loan = (struct loan){entry_unlink(BLOCK, (u64)block), header->seen_epoch};
    pthread_mutex_unlock(&lock);
    return loan;
}

void sample_return(struct loan loan, bool lives_on) {
    if (enter() && loan.epoch == header->seen_epoch)
        (lives_on ? entry_link : entry_free)(loan.entry);
    pthread_mutex_unlock(&lock);
}

void sample_freed(void *block) {
    struct entry *entry;
    if (enter()) {
        if ((entry = entry_unlink(BLOCK, (u64)block)))
            entry_free(entry);
        if ((entry = entry_unlink(WATCH, (u64)block))) {
            entry_free(entry);
            capture_doubt_code();
        }
    }
    pthread_mutex_unlock(&lock);
}

void samples_lock(void) {
    pthread_mutex_lock(&lock);
}

void samples_unlock(bool in_child, bool goes_on) {
    has_ended |= !goes_on;
    if (in_child)
        thread.epoch = 0; /* reseeds, or the child would draw the same numbers as its parent */
    pthread_mutex_unlock(&lock);
}
