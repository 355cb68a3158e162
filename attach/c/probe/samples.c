#include "samples.h"

#include <errno.h>
#include <setjmp.h>
#include <unistd.h>

#include "blocks.h"
#include "live.h"
#include "loaded.h"
#include "lock.h"
#include "resident.h"

#define IDLE_GAP (64 << 10) /* while sampling is off, the bytes between checks of whether it is on again */

THREAD_LOCAL u64 countdown;
THREAD_LOCAL bool is_in_pool;

static bool has_ended;
static jmp_buf escape;
static struct range loader;

/* A call that a hook has seen, and the answer to it. */
struct call {
    u64 address, size, resident;
    void *caller;
    struct loan loan;
    bool lives_on;
    enum cut how;
    struct cutting cutting;
};

void out_of_memory(void) {
    _longjmp(escape, 1);
}

/* Returns whether the table may be changed. Blocks that are freed at shutdown stay in it. */
static bool catch_up(void) {
    u64 epoch = header->epoch;
    if (python.is_finalizing()) {
        mappings_measure();
        resident_note_end();
        header->is_final = has_ended = true;
        return false;
    }
    if (epoch != header->seen_epoch) {
        table_empty();
        live_forget();
        mappings_forget();
        capture_forget();
        __atomic_store_n(&header->seen_epoch, epoch, __ATOMIC_RELEASE);
    }
    return epoch & 1;
}

static void handle(void (*act)(struct call *), struct call *call) {
    int error = errno;
    if (!has_ended && lock_take()) {
        if (_setjmp(escape)) {
            header->has_failed = has_ended = true;
        } else if (!has_ended && catch_up()) {
            mappings_measure_if_due();
            act(call);
            live_note_peak();
        }
        lock_give();
    }
    errno = error;
}

static struct entry *loaned(const struct call *call) {
    return call->loan.epoch == header->seen_epoch ? call->loan.entry : NULL;
}

/* glibc's loader allocates while it makes room for thread-local variables, and Python's thread state may be in one. */
static void on_block(struct call *call) {
    void *thread_state = range_has(loader, call->caller) ? NULL : python.thread_state();
    blocks_add(call->address, call->size, loaned(call), thread_state);
}

void sample_block(void *block, size_t size, struct loan loan, void *caller) {
    countdown = IDLE_GAP;
    handle(on_block, &(struct call){(u64)block, size, .caller = caller, .loan = loan});
}

static bool may_be_sampled(void *block) {
    u8 tag = occupied[bucket_of((u64)block)];
    return block && (tag == SEVERAL || tag == tag_of((u64)block));
}

static void on_freed(struct call *call) {
    blocks_remove(call->address);
}

void sample_freed(void *block) {
    if (may_be_sampled(block))
        handle(on_freed, &(struct call){.address = (u64)block});
}

static void on_borrow(struct call *call) {
    call->loan = (struct loan){entry_unlink_block(call->address), header->seen_epoch};
}

struct loan sample_borrow(void *block) {
    struct call call = {.address = (u64)block};
    if (may_be_sampled(block))
        handle(on_borrow, &call);
    return call.loan;
}

static void on_return(struct call *call) {
    if (loaned(call))
        (call->lives_on ? entry_link : live_remove)(loaned(call));
}

void sample_return(struct loan loan, bool lives_on) {
    handle(on_return, &(struct call){.loan = loan, .lives_on = lives_on});
}

static u64 end_of(const struct call *call) {
    return (call->address + call->size + getpagesize() - 1) & -(u64)getpagesize();
}

static void on_mapping(struct call *call) {
    if (!(header->unseen & UNSEEN_PAGES))
        mappings_add(call->address, end_of(call), call->resident, python.thread_state());
}

void sample_mapping(void *start, size_t length, u64 resident) {
    handle(on_mapping, &(struct call){(u64)start, length, .resident = resident});
}

/* The kernel will refuse any other range. */
static void on_unmapping(struct call *call) {
    if (call->address % getpagesize() == 0 && end_of(call) > call->address)
        call->cutting = mappings_cut(call->address, end_of(call), call->how);
}

struct cutting sample_unmapping(void *start, size_t length, enum cut how) {
    struct call call = {(u64)start, length, .how = how};
    handle(on_unmapping, &call);
    return call.cutting;
}

static void on_nothing(struct call *call) {
    (void)call;
}

/* A small program may shut down without another sampled block being allocated or freed. A large one may grow then. */
__attribute__((destructor)) static void on_exit_of_program(void) {
    int error = errno;
    if (!has_ended) {
        handle(on_nothing, NULL);
    } else if (lock_take()) {
        resident_note_end();
        lock_give();
    }
    errno = error;
}

void samples_start(void) {
    loader = loaded_loader();
    header->unseen |= resident_is_told() ? 0 : UNSEEN_PAGES;
    resident_start_over();
    lock_adopt();
    countdown = 0;
}

void samples_start_over(void) {
    table_start_over();
    live_restart_peak();
    resident_start_over();
    blocks_reseed();
    lock_adopt();
}
