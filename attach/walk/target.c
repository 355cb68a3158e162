/* The ways into a process: its directory in /proc, its clock and its memory. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "procfs.h"

#define PID_MEMORY MILLISECOND

/* Directories leave room for the files that a process needs to be read. */
static int kept(int descriptor, bool is_directory)
{
    if (descriptor < 0 || procfs_may_keep(descriptor + is_directory * descriptor / 2))
        return descriptor;
    close(descriptor);
    errno = EMFILE;
    return -1;
}

bool target_open(struct target *target)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", target->pid);
    target->maps = target->memory.file = -1;
    target->directory = kept(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), true);
    return target->directory >= 0 && !(errno = clock_getcpuclockid(target->pid, &target->clock));
}

/* Through a thread's directory, as the process's own leads nowhere once its main thread has ended. */
static int open_of(const struct target *target, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "%d/%s", tid, name);
    return kept(openat(target->directory, path, O_RDONLY | O_CLOEXEC), false);
}

/* gVisor gives no start of the stack, and its `maps` follows an exec. But the vector that the kernel hands each
 * program has addresses of its own. */
static u64 hash_of_vector(int file)
{
    u8 vector[1024];
    ssize_t size = pread(file, vector, sizeof vector, 0);
    return size > 0 ? hash_bytes(vector, size) : 0;
}

static bool open_image(struct target *target)
{
    close(target->maps);
    target->maps = open_of(target, target->memory.pid, target->stack_start ? "maps" : "auxv");
    return target->maps >= 0;
}

bool target_open_memory(struct target *target)
{
    bool through_procfs = target->memory.file >= 0;
    target->memory.file = -1;
    if (!open_image(target))
        return false;
    target->vector = target->stack_start ? 0 : hash_of_vector(target->maps);
    return !through_procfs || (target->memory.file = open_of(target, target->memory.pid, "mem")) >= 0;
}

void target_forget_memory(struct target *target)
{
    close(target->maps);
    close(target->memory.file);
    target->maps = target->memory.file = -1;
    target->has_layout = target->lost = target->is_gil_kept = false;
    target->interpreter_count = target->recipe.size = target->greenlet_pages.size = target->code_check = 0;
    target->hamt_types = (struct hamt_types){0};
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        thread->state_count = thread->pthread = thread->recipe.size = thread->known_name.until = 0;
    }
}

void target_forget_ending(struct target *target)
{
    if (target->ending.has_pidfd)
        close(target->ending.pidfd);
    target->ending = (struct ending){0};
}

void target_close(struct target *target)
{
    target_forget_memory(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        target->threads.items[i]->gone = true;
        thread_warm(target->threads.items[i]);
    }
    threads_sweep(target);
    target_forget_ending(target);
    close(target->directory);
    free(target->threads.items);
    free(target->hot.items);
    free(target->interpreters);
    free(target->recipe.data);
    free(target->samples.data);
    free(target->settled.listed.data);
    free(target->greenlet_pages.data);
    free(target->families.data);
    free(target);
}

bool target_has_same_image(const struct target *target)
{
    return target->stack_start ? pread(target->maps, &(char){0}, 1, 0) == 1 : hash_of_vector(target->maps) == target->vector;
}

static bool has_the_image(struct thread *thread)
{
    struct task_stat stat;
    return thread && thread_stat(thread, &stat) && !stat.is_exiting && stat.stack_start == thread->target->stack_start;
}

/* Never the main thread: it comes back only by an exec. */
bool target_change_reader(struct target *target)
{
    if (has_the_image(thread_if_any(target, target->memory.pid)))
        return false;
    threads_list(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread->tid == target->pid || !has_the_image(thread))
            continue;
        target->memory.pid = thread->tid;
        if (open_image(target) && target_has_same_image(target))
            return true;
    }
    return false;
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

u64 target_cpu(struct target *target)
{
    u64 cpu = target->account.has_ended ? 0 : read_clock(target->clock);
    return cpu ?: MAX(target->account.own, target->accounted);
}
