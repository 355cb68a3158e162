#include "os_process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "procfs.h"

#define CONFIRM_PERIOD MILLISECOND

static size_t read_memory(const struct memory *memory, void *into, size_t size, const struct iovec *ranges,
                          size_t count) {
    const struct os_process *process = (const struct os_process *)memory;
    if (!process->through_procfs)
        return MAX(process_vm_readv(process->reader, &(struct iovec){into, size}, 1, ranges, count, 0), 0);
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        ssize_t got = pread(process->memory_file, (u8 *)into + done, ranges[i].iov_len, (off_t)ranges[i].iov_base);
        if (got != (ssize_t)ranges[i].iov_len)
            break;
        done += got;
    }
    return done;
}

/* Fails with EMFILE when descriptors run short. Directories fail sooner, to leave room for reading known processes. */
static int keep_or_close(int descriptor, bool is_directory) {
    if (descriptor < 0 || procfs_may_keep(descriptor + is_directory * descriptor / 2))
        return descriptor;
    close(descriptor);
    errno = EMFILE;
    return -1;
}

bool process_open(struct os_process *process) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    process->memory.read = read_memory;
    process->image_file = process->memory_file = -1;
    process->directory = keep_or_close(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), true);
    return process->directory >= 0 && !(errno = clock_getcpuclockid(process->pid, &process->clock));
}

/* Opens a file in a thread's directory, because the process's own files stop working once its main thread has ended. */
static int open_of(const struct os_process *process, pid_t tid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "%d/%s", tid, name);
    return keep_or_close(openat(process->directory, path, O_RDONLY | O_CLOEXEC), false);
}

/* gVisor shows no start of the stack, and an open `maps` follows an exec there. But the auxiliary vector, which the
 * kernel gives each program, contains addresses that differ after an exec. */
static u64 hash_of_auxv(int file) {
    u8 vector[1024];
    ssize_t size = pread(file, vector, sizeof vector, 0);
    return size > 0 ? hash_bytes(vector, size) : 0;
}

bool process_open_image(struct os_process *process) {
    close(process->image_file);
    process->image_file = open_of(process, process->reader, process->stack_start ? "maps" : "auxv");
    return process->image_file >= 0;
}

bool process_open_memory(struct os_process *process) {
    if (!process_open_image(process))
        return false;
    process->auxv_hash = process->stack_start ? 0 : hash_of_auxv(process->image_file);
    return !process->through_procfs || (process->memory_file = open_of(process, process->reader, "mem")) >= 0;
}

void process_close_memory(struct os_process *process) {
    close(process->image_file);
    close(process->memory_file);
    process->image_file = process->memory_file = -1;
    process->lost = false;
}

bool process_read(const struct os_process *process, u64 address, void *into, size_t size) {
    return !size || READ_PROCESS(process, into, size, &(struct iovec){(void *)address, size}, 1) == size;
}

bool process_has_same_image(const struct os_process *process) {
    return process->stack_start ? pread(process->image_file, &(char){0}, 1, 0) == 1
                                : hash_of_auxv(process->image_file) == process->auxv_hash;
}

/* Memory is read by PID, and another program may have got the PID while we were suspended. That program cannot have got
 * it, and have frames to read, within CONFIRM_PERIOD of a successful check through the directory. */
bool process_confirm(struct os_process *process) {
    u64 time = now();
    if (time < process->confirmed_at + CONFIRM_PERIOD)
        return true;
    if (!process_has_same_image(process))
        return false;
    process->confirmed_at = time;
    return true;
}

u64 process_cpu(const struct os_process *process) {
    u64 cpu = process->account.has_ended ? 0 : read_clock(process->clock);
    return cpu ?: MAX(process->account.own, process->accounted);
}
