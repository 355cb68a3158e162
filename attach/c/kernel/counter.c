#include "counter.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <math.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INHERIT_THREAD (8 * 40 + 35) /* the flag's bit in the attributes; older headers do not name it */
#define RING_PAGES 2
#define CALL_IN_SAMPLE 28 /* past the header, the count, the raw data's size and a tracepoint's common fields */

/* Draws a period such that each event is sampled with a probability of one in `mean`. */
static u64 period_for(u64 mean) {
    static u64 seed;
    seed = seed ?: now();
    return mean > 1 ? poisson_gap(&seed, -1 / log1p(-1.0 / mean)) : 1;
}

bool counter_open(struct counter *counter, const struct event *event, pid_t tid, u64 mean) {
    *counter = (struct counter){.mean = mean, .period = period_for(mean)};
    struct perf_event_attr attributes = {
        .type = event->type,
        .size = PERF_ATTR_SIZE_VER1,
        .config = event->config,
        .sample_period = counter->period,
        .disabled = 1,
        .exclude_kernel = event->user_only,
        .exclude_hv = event->user_only,
        .wakeup_events = 1,
    };
    if (event->is_quiet)
        attributes.sample_type = PERF_SAMPLE_READ | (event->type == PERF_TYPE_TRACEPOINT ? PERF_SAMPLE_RAW : 0);
    if (event->type == PERF_TYPE_BREAKPOINT) {
        attributes.bp_type = HW_BREAKPOINT_X;
        attributes.bp_addr = event->address;
        attributes.bp_len = sizeof(long);
    }
    int file = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0)
        return false;
    counter->file = file;
    bool is_ready;
    if (event->is_quiet) {
        void *ring = mmap(NULL, RING_PAGES * getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        is_ready = (counter->ring = ring == MAP_FAILED ? NULL : ring);
    } else {
        is_ready = !fcntl(file, F_SETSIG, SIGURG) &&
                   !fcntl(file, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) && !fcntl(file, F_SETFL, O_ASYNC);
    }
    if (!is_ready || ioctl(file, PERF_EVENT_IOC_ENABLE, 0))
        counter_close(counter);
    return counter->file;
}

int counter_open_inherited(const struct event *event, pid_t tid) {
    struct perf_event_attr attributes = {
        .type = event->type, .size = PERF_ATTR_SIZE_VER1, .config = event->config, .inherit = 1};
    ((u8 *)&attributes)[INHERIT_THREAD / 8] |= 1 << INHERIT_THREAD % 8;
    return syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

void counter_close(struct counter *counter) {
    if (counter->ring)
        munmap(counter->ring, RING_PAGES * getpagesize());
    if (counter->file)
        close(counter->file);
    *counter = (struct counter){0};
}

u64 counter_read(const struct counter *counter) {
    u64 count;
    return counter->file && read(counter->file, &count, sizeof count) == sizeof count ? count : counter->reported;
}

void counter_draw(struct counter *counter, u64 mean) {
    counter->mean = mean;
    counter->period = period_for(mean);
    ioctl(counter->file, PERF_EVENT_IOC_PERIOD, &counter->period);
}

static void copy_out(const struct perf_event_mmap_page *ring, u64 at, void *into, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((u8 *)into)[i] = ((const u8 *)ring)[ring->data_offset + (at + i) % ring->data_size];
}

bool counter_next_overflow(struct counter *counter, struct overflow *overflow) {
    struct perf_event_mmap_page *ring = counter->ring;
    while (ring && ring->data_tail < __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
        struct perf_event_header head;
        copy_out(ring, ring->data_tail, &head, sizeof head);
        copy_out(ring, ring->data_tail + sizeof head, &overflow->count, sizeof overflow->count);
        copy_out(ring, ring->data_tail + CALL_IN_SAMPLE, &overflow->call, sizeof overflow->call);
        __atomic_store_n(&ring->data_tail, ring->data_tail + head.size, __ATOMIC_RELEASE);
        if (head.type == PERF_RECORD_SAMPLE)
            return true;
    }
    return false;
}
