/* A process as the kernel shows it: its directory in /proc, its clock and its memory. */
#pragma once
#include <sys/types.h>

#include "walk/walker.h"

/* CPU time, in nanoseconds: see helper/accounts.h. */
struct account {
    u64 own, own_reported;
    u64 reaped, reaped_explained;
    u64 read_at, own_at_stat;
    pid_t parent;
    bool ignores_children, has_ended;
};

struct os_process {
    struct memory memory; /* first, so that its `read` can find the rest */
    pid_t pid;
    pid_t reader; /* a living thread, through which its memory is read */
    int directory; /* /proc/PID/task: it stays this process's, whoever gets the PID next */
    int memory_file; /* /proc/PID/mem, if `through_procfs` */
    int image_file; /* tells whether the process has replaced its image; -1 unless its memory is open */
    u64 stack_start, auxv_hash; /* each tells its program from the next one */
    u64 confirmed_at; /* see process_confirm */
    clockid_t clock;
    char name[16];
    bool is_descendant; /* of the process that the user named */
    bool through_procfs, namespaced;
    bool lost; /* its memory is open, but is no longer that of the same program */
    bool has_schedstat, has_sched, has_switches;
    struct account account;
    u64 accounted; /* the CPU time that the threads we looked at explain */
};

#define READ_PROCESS(process, ...) (process)->memory.read(&(process)->memory, __VA_ARGS__)

/* Each of these fails with an errno. */
bool process_open(struct os_process *process);
bool process_open_memory(struct os_process *process);
/* Opens `image_file` anew, through the reader. */
bool process_open_image(struct os_process *process);
void process_close_memory(struct os_process *process);
bool process_has_same_image(const struct os_process *process);
bool process_confirm(struct os_process *process);
/* The CPU time of all its threads. Once it is gone, the last that was known. */
u64 process_cpu(const struct os_process *process);
