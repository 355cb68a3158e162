/* What the kernel says of a target's threads, through procfs. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target.h"

#define SPARE_DESCRIPTORS 256
#define STAT_STACK_START 28
#define STAT_PROCESSOR 39
#define STAT_MEMORY (10 * MILLISECOND)
#define PID_MEMORY MILLISECOND

static char text[16384];

static bool may_keep(int descriptor)
{
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);
    return (rlim_t)descriptor + SPARE_DESCRIPTORS < limit.rlim_cur;
}

/* Reads one of the thread's files into `text`. Opening costs more than reading, so it stays open. */
static bool load(struct thread *thread, enum task_file which)
{
    static const char *const names[] = {"schedstat", "stat", "status", "syscall"};
    int file = thread->files[which];
    if (file < 0) {
        snprintf(text, sizeof text, "%d/%s", thread->tid, names[which]);
        file = openat(thread->target->directory, text, O_RDONLY | O_CLOEXEC);
    }
    ssize_t size = file < 0 ? -1 : pread(file, text, sizeof text - 1, 0);
    thread->gone |= size < 0 && which != SYSCALL;
    if (file >= 0 && which <= STATUS && may_keep(file))
        thread->files[which] = file;
    else if (file >= 0)
        close(file);
    text[MAX(size, 0)] = 0;
    return size > 0;
}

static void close_files(struct thread *thread, enum task_file from)
{
    for (int i = from; i < TASK_FILES; i++) {
        if (thread->files[i] >= 0)
            close(thread->files[i]);
        thread->files[i] = -1;
    }
}

/* The last number on a line of `status`. */
static u64 status_number(const char *label)
{
    char *at = strstr(text, label), *end = at ? strchr(at + 1, '\n') : NULL;
    if (!end)
        return 0;
    while (end[-1] >= '0' && end[-1] <= '9')
        end--;
    return strtoull(end, NULL, 10);
}

bool target_open(struct target *target)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", target->memory.pid);
    target->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    target->maps = openat(target->directory, "../maps", O_RDONLY | O_CLOEXEC);
    target->has_schedstat = !faccessat(target->directory, "../schedstat", F_OK, 0);
    if (target->memory.file >= 0 && (target->memory.file = openat(target->directory, "../mem", O_RDONLY | O_CLOEXEC)) < 0)
        return false;
    return target->maps >= 0 && !clock_getcpuclockid(target->memory.pid, &target->clock);
}

void target_close(struct target *target)
{
    for (u32 i = 0; i < target->threads.count; i++)
        target->threads.items[i]->gone = true;
    threads_sweep(target);
    close(target->directory);
    close(target->maps);
    close(target->memory.file);
    free(target->threads.items);
    free(target->hot.items);
    free(target->interpreters);
    free(target->recipe.data);
    free(target->samples.data);
    free(target->greenlet_pages.data);
    free(target->families.data);
    free(target);
}

bool target_has_same_image(const struct target *target)
{
    return pread(target->maps, text, 1, 0) == 1;
}

/* Whether what was just read is the target's. Memory is read by PID, and while we were suspended another program
 * may have got that. None gets it, and frames to read, within PID_MEMORY of a look through the directory. */
bool target_confirm(struct target *target)
{
    u64 time = now();
    if (time < target->confirmed_at + PID_MEMORY)
        return true;
    if (!target_has_same_image(target))
        return false;
    target->confirmed_at = time;
    return true;
}

u64 target_cpu(const struct target *target)
{
    struct timespec time;
    return clock_gettime(target->clock, &time) ? 0 : time.tv_sec * SECOND + time.tv_nsec;
}

static void insert(struct threads *list, u32 at, struct thread *thread)
{
    if (list->count == list->capacity) {
        list->capacity = MAX(2 * list->capacity, 16);
        list->items = resize(list->items, list->capacity * sizeof *list->items);
    }
    memmove(list->items + at + 1, list->items + at, (list->count++ - at) * sizeof *list->items);
    list->items[at] = thread;
}

void thread_warm(struct thread *thread)
{
    if (!thread->hot)
        insert(&thread->target->hot, thread->target->hot.count, thread);
    thread->hot = true;
}

static u32 position(const struct threads *list, pid_t tid)
{
    u32 low = 0, high = list->count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (list->items[middle]->tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct thread *thread_numbered(struct target *target, pid_t tid)
{
    u32 at = position(&target->threads, tid);
    if (at < target->threads.count && target->threads.items[at]->tid == tid)
        return target->threads.items[at];
    struct thread *thread = zeroed(sizeof *thread);
    *thread = (struct thread){.target = target, .tid = tid, .inner_tid = tid, .since_tick = target->ticks,
                              .failures = target->failures};
    memset(thread->files, -1, sizeof thread->files);
    if (target->namespaced && load(thread, STATUS))
        thread->inner_tid = status_number("\nNSpid:");
    close_files(thread, STATUS);
    insert(&target->threads, at, thread);
    thread_warm(thread); /* its first visit also finds out whether it exists */
    return thread;
}

/* NULL unless it is one of this process's. */
struct thread *thread_if_any(struct target *target, pid_t tid)
{
    u32 at = position(&target->threads, tid);
    if (at < target->threads.count && target->threads.items[at]->tid == tid)
        return target->threads.items[at];
    snprintf(text, sizeof text, "%d", tid);
    return faccessat(target->directory, text, F_OK, 0) ? NULL : thread_numbered(target, tid);
}

struct thread *thread_inside(struct target *target, pid_t inner_tid)
{
    if (inner_tid <= 0)
        return NULL;
    if (!target->namespaced)
        return thread_numbered(target, inner_tid);
    for (int listed = 0; listed < 2; listed++) {
        if (listed)
            threads_list(target);
        for (u32 i = target->threads.count; i--;)
            if (target->threads.items[i]->inner_tid == inner_tid && !target->threads.items[i]->gone)
                return target->threads.items[i];
    }
    return NULL;
}

void threads_list(struct target *target)
{
    struct entry {
        u64 inode, offset;
        unsigned short size;
        char type, name[];
    };
    static u64 entries[4096];
    lseek(target->directory, 0, SEEK_SET);
    for (long size; (size = syscall(SYS_getdents64, target->directory, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size;) {
            const struct entry *entry = (struct entry *)((char *)entries + at);
            if (entry->name[0] != '.')
                thread_numbered(target, atoi(entry->name));
            at += entry->size;
        }
}

/* Takes cooled threads off the hot list, and frees those that are gone. */
void threads_sweep(struct target *target)
{
    u32 kept = 0;
    bool any_gone = false;
    for (u32 i = 0; i < target->hot.count; i++) {
        struct thread *thread = target->hot.items[i];
        any_gone |= thread->gone;
        if (thread->hot && !thread->gone)
            target->hot.items[kept++] = thread;
        else
            close_files(thread, STAT);
    }
    target->hot.count = kept;
    if (!any_gone && !target->lost)
        return;
    kept = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (!thread->gone) {
            target->threads.items[kept++] = thread;
            continue;
        }
        close_files(thread, SCHEDSTAT);
        counter_close(&thread->counter);
        free(thread->states);
        free(thread->recipe.data);
        free(thread);
    }
    target->threads.count = kept;
}

/* Whether the counters moved since the last call. The run time lags by up to a scheduler
 * tick, but the count of switches rises the moment a sleeping thread gets a CPU. */
bool thread_has_run(struct thread *thread)
{
    if (!thread->target->has_schedstat || !load(thread, SCHEDSTAT))
        return true;
    char *at;
    u64 runtime = strtoull(text, &at, 10);
    strtoull(at, &at, 10);
    u64 switches_in = strtoull(at, NULL, 10);
    bool moved = runtime != thread->runtime || switches_in != thread->switches_in;
    if (moved)
        thread->seen_running.at = 0;
    thread->target->accounted += runtime - thread->runtime;
    thread->runtime = runtime;
    thread->switches_in = switches_in;
    return moved || !switches_in;
}

bool thread_stat(struct thread *thread, struct task_stat *stat)
{
    char *name, *at;
    if (!load(thread, STAT) || !(name = strchr(text, '(')) || !(at = strrchr(text, ')')))
        return false;
    size_t length = MIN((size_t)(at - name - 1), sizeof stat->name - 1);
    memcpy(stat->name, name + 1, length);
    stat->name[length] = 0;
    stat->state = at[2];
    u64 stack_start = 0;
    for (int field = 2; *at && field < STAT_PROCESSOR;)
        if (*at++ == ' ' && ++field == STAT_STACK_START)
            stack_start = strtoull(at, NULL, 10);
    stat->processor = atoi(at);
    if (stack_start == thread->target->stack_start)
        return stat->state != 'Z' && stat->state != 'X';
    thread->target->lost |= stack_start != 0; /* another program; 0 is a thread on its way out */
    return false;
}

/* The same, right after thread_has_run. A thread cannot leave its processor without its run time being brought up to
 * date, so while the counters stand still, one that was running still is. That spares most readings at a high rate. */
bool thread_stat_lately(struct thread *thread, struct task_stat *stat, u64 time)
{
    typeof(thread->seen_running) *seen = &thread->seen_running;
    if (time < seen->at + STAT_MEMORY && thread->switches_in && thread->state_count && !thread->gone
        && seen->processor != sched_getcpu()) {
        *stat = (struct task_stat){.state = 'R', .processor = seen->processor};
        return true;
    }
    bool exists = thread_stat(thread, stat);
    seen->at = 0;
    if (exists && stat->state == 'R')
        *seen = (typeof(*seen)){time, stat->processor};
    return exists;
}

/* State R also covers a thread that was woken and has not got a CPU yet. Sampling that one
 * would charge CPU time to the call it slept in. */
bool thread_is_using_cpu(struct thread *thread, bool on_our_processor)
{
    if (!thread->switches_in || !load(thread, STATUS))
        return !thread->gone;
    u64 sleeps = status_number("\nvoluntary_ctxt_switches:");
    u64 preemptions = status_number("\nnonvoluntary_ctxt_switches:");
    bool on_cpu = thread->switches_in > sleeps + preemptions;
    bool has_slept = sleeps != thread->sleeps, was_preempted = preemptions != thread->preemptions;
    thread->sleeps = sleeps;
    thread->preemptions = preemptions;
    if (on_cpu || has_slept || was_preempted) /* otherwise it is still in the same wait for a CPU */
        thread->is_woken = !on_cpu && has_slept && !(on_our_processor && was_preempted);
    return !thread->is_woken;
}

/* Each time that it got a CPU, it has given it up again. */
bool thread_is_off_cpu(struct thread *thread)
{
    if (!load(thread, STATUS))
        return false;
    u64 switches_out = status_number("\nvoluntary_ctxt_switches:") + status_number("\nnonvoluntary_ctxt_switches:");
    thread_has_run(thread);
    return thread->switches_in && thread->switches_in <= switches_out;
}

/* `set` is the start of a line of `status`. */
bool thread_has_signal(struct thread *thread, const char *set, int signal)
{
    char *at = load(thread, STATUS) ? strstr(text, set) : NULL;
    return at && strtoull(at + strlen(set), NULL, 16) >> (signal - 1) & 1;
}

/* The system call in which the thread sleeps, if it does and we may know; or else -1. */
long thread_call(struct thread *thread, u64 *first_argument)
{
    char *at = text;
    long call = load(thread, SYSCALL) ? strtol(text, &at, 10) : -1;
    *first_argument = strtoull(at, NULL, 16);
    return at == text ? -1 : call;
}

/* The address that the thread waits on in futex(2), or 0. */
u64 thread_futex(struct thread *thread)
{
    u64 address;
    return thread_call(thread, &address) == SYS_futex ? address : 0;
}
