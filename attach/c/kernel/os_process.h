/* A process as the kernel shows it: its directory in /proc, its clock and its memory. */
#pragma once
#include <sys/types.h>

#include "walk/walker.h"

/* A process's CPU time, in nanoseconds: see helper/accounts.h. */
struct account {
    u64 own, own_reported; /* its CPU clock, and how much of that has been sent */
    u64 reaped, reaped_explained; /* the time of the children that it has reaped, and how much of that has been sent */
    u64 read_at; /* when the clock was last read */
    u64 own_at_stat; /* `own` as of the last read of `stat` */
    pid_t parent;
    bool ignores_children; /* it ignores SIGCHLD, so it does not gain its children's time */
    bool has_ended; /* it has been reaped; a zombie has not ended yet */
};

struct os_process {
    struct memory memory; /* must come first, because its `read` casts it to the whole struct */
    pid_t pid;
    pid_t reader; /* a living thread, through which its memory is read */
    int directory; /* /proc/PID/task, which still refers to this process if the PID is reused */
    int memory_file; /* /proc/PID/mem, if `through_procfs` */
    int image_file; /* `maps` or `auxv`, which reveals an exec; -1 unless its memory is open */
    u64 stack_start, auxv_hash; /* each changes on exec; the hash is used only where `stack_start` is 0 */
    u64 confirmed_at; /* when the PID was last known to be this process's: see process_confirm */
    clockid_t clock;
    char name[16];
    bool is_descendant; /* it descends from a process that the user named */
    bool through_procfs; /* its memory is read from `memory_file`, not with process_vm_readv */
    bool namespaced; /* it is in another PID namespace */
    bool lost; /* its memory can no longer be read as the same program's, as after an exit or an exec */
    bool has_schedstat, has_sched; /* these files of its threads have real values */
    bool has_switches; /* one of those files, or `status`, counts context switches */
    struct account account;
    u64 accounted; /* how much of its CPU clock is explained by the run times that we have read */
};

#define READ_PROCESS(process, ...) (process)->memory.read(&(process)->memory, __VA_ARGS__)

/* These three set errno when they fail. */
bool process_open(struct os_process *process);
bool process_open_memory(struct os_process *process);
bool process_open_image(struct os_process *process); /* reopens `image_file` through `reader` */
void process_close_memory(struct os_process *process);
bool process_read(const struct os_process *process, u64 address, void *into, size_t size); /* false if cut short */
bool process_has_same_image(const struct os_process *process); /* false after an exit or an exec */
bool process_confirm(struct os_process *process); /* whether the memory just read by PID was this process's */
u64 process_cpu(const struct os_process *process); /* its CPU clock; once it is gone, the last known value */
