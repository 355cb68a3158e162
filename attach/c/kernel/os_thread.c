#include "os_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void thread_init(struct os_thread *thread, struct os_process *process, pid_t tid) {
    *thread = (struct os_thread){.process = process, .tid = tid, .scheduling.processor = NO_PROCESSOR};
    memset(thread->files, -1, sizeof thread->files);
}

void thread_find_inner_tid(struct os_thread *thread) {
    const char *status = thread->process->namespaced ? thread_read_file(thread, STATUS) : NULL;
    thread->inner_tid = status ? (pid_t)procfs_number(status, "\nNSpid:") : thread->tid;
    thread_close_files(thread, STATUS);
}

/* Opening costs more than reading, so files stay open, but only in the first third of the descriptors. */
const char *thread_read_file(struct os_thread *thread, enum thread_file which) {
    static const char *const names[] = {"schedstat", "sched", "stat", "status", "children", "syscall", "wchan"};
    int file = thread->files[which];
    if (file < 0) {
        char path[32];
        snprintf(path, sizeof path, "%d/%s", thread->tid, names[which]);
        file = openat(thread->process->directory, path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t size = -1;
    const char *text = file < 0 ? NULL : procfs_read(file, &size);
    thread->gone |= size < 0 && (errno == ENOENT || errno == ESRCH) && which < CHILDREN;
    if (file >= 0 && procfs_may_keep(3 * file))
        thread->files[which] = file;
    else if (file >= 0)
        close(file);
    return text;
}

void thread_close_files(struct os_thread *thread, enum thread_file from) {
    for (int i = from; i < THREAD_FILES; i++) {
        if (thread->files[i] >= 0)
            close(thread->files[i]);
        thread->files[i] = -1;
    }
}

bool thread_stat(struct os_thread *thread, struct proc_stat *stat) {
    struct os_process *process = thread->process;
    if (!procfs_parse_stat(thread_read_file(thread, STAT), stat))
        return false;
    memcpy(thread->name, stat->name, sizeof stat->name);
    if (thread->tid == process->pid)
        memcpy(process->name, stat->name, sizeof stat->name);
    thread->scheduling.processor = stat->processor;
    thread->scheduling.is_realtime = stat->is_realtime;
    thread->gone |= stat->state == 'X';
    thread->is_suspended = stat->state == 'T' || stat->state == 't';
    process->lost |= process->image_file >= 0 && stat->stack_start && stat->stack_start != process->stack_start;
    return stat->state != 'Z' && stat->state != 'X';
}

bool thread_has_signal(struct os_thread *thread, const char *set, int signal) {
    const char *text = thread_read_file(thread, STATUS), *at = text ? strstr(text, set) : NULL;
    return at && strtoull(at + strlen(set), NULL, 16) >> (signal - 1) & 1;
}

/* They are the file's last two numbers, also for a thread that sleeps outside a system call. */
bool thread_sleeps_at(struct os_thread *thread, u64 *stack_pointer, u64 *program_counter) {
    const char *text = thread_read_file(thread, SYSCALL) ?: "";
    *stack_pointer = *program_counter = 0;
    for (char *at = strchr(text, ' '); at && *at == ' ' && at[1] == '0';) {
        *stack_pointer = *program_counter;
        *program_counter = strtoull(at, &at, 16);
    }
    return *stack_pointer;
}
