#include "procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 16
#define MAX_TEXT (1 << 20)

/* The numbers of the fields of `stat`, as in proc(5), and two bits of its FLAGS. */
enum {
    PARENT = 4,
    FLAGS = 9,
    REAPED_USER = 16,
    REAPED_SYSTEM,
    THREADS = 20,
    STACK_START = 28,
    IGNORED = 33,
    EXIT_SIGNAL = 38,
    PROCESSOR = 39,
    POLICY = 41,
    EXIT_CODE = 52
};
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_SIGNALED 0x400

bool procfs_may_keep(int descriptor) {
    static struct rlimit limit;
    if (!limit.rlim_max) /* main.c raises the soft limit to the hard one */
        getrlimit(RLIMIT_NOFILE, &limit);
    return (rlim_t)descriptor + SPARE_DESCRIPTORS < limit.rlim_max;
}

bool procfs_lacks_descriptors(void) {
    return errno == EMFILE || errno == ENFILE;
}

/* The kernel returns a long list a page at a time, so a nearly full page means that more may follow. */
const char *procfs_read(int file, ssize_t *size) {
    static char text[MAX_TEXT];
    ssize_t done = 0, part;
    do
        done += MAX(part = pread(file, text + done, MIN(4 * PAGE, sizeof text - 1 - done), done), 0);
    while (part > (ssize_t)(3 * PAGE / 4));
    text[done] = 0;
    *size = done ?: part;
    return done ? text : NULL;
}

u64 procfs_number(const char *in, const char *label) {
    u64 number = 0;
    const char *at = strstr(in, label);
    for (at = at ? at + strlen(label) : ""; *at && *at != '\n'; at++)
        number = *at == '.' ? number : *at >= '0' && *at <= '9' ? 10 * number + *at - '0' : 0;
    return number;
}

/* strtoull touches several pages of the C library, which would be out of the CPU's caches at every tick. */
static u64 next_number(const char **at) {
    u64 number = 0;
    for (; **at >= '0' && **at <= '9'; ++*at)
        number = 10 * number + **at - '0';
    *at += **at == ' ';
    return number;
}

struct schedstat procfs_schedstat(const char *in) {
    u64 runtime = next_number(&in), waited = next_number(&in);
    return (struct schedstat){runtime, waited, next_number(&in)};
}

bool procfs_parse_stat(const char *text, struct proc_stat *stat) {
    const char *name = text ? strchr(text, '(') : NULL, *at = name ? strrchr(name, ')') : NULL;
    if (!at || !at[1])
        return false;
    *stat = (struct proc_stat){.state = at[2]};
    memcpy(stat->name, name + 1, MIN((size_t)(at - name - 1), sizeof stat->name - 1));
    u64 fields[EXIT_CODE + 1] = {0};
    for (int field = 2; *at && *at != '\n' && field <= EXIT_CODE; at++)
        if (*at == ' ')
            field++;
        else
            fields[field] = 10 * fields[field] + *at - '0';
    stat->parent = fields[PARENT];
    stat->processor = fields[PROCESSOR];
    stat->threads = fields[THREADS];
    stat->status = fields[EXIT_CODE];
    stat->stack_start = fields[STACK_START];
    stat->reaped = (fields[REAPED_USER] + fields[REAPED_SYSTEM]) * (SECOND / sysconf(_SC_CLK_TCK));
    stat->is_fork = fields[FLAGS] & PF_FORKNOEXEC;
    stat->is_thread = fields[EXIT_SIGNAL] > NSIG; /* a thread's is -1, which parses as a huge number */
    stat->is_exiting = fields[FLAGS] & PF_EXITING;
    stat->may_dump_core = fields[FLAGS] & PF_SIGNALED && !stat->is_exiting;
    stat->is_realtime = fields[POLICY] == SCHED_FIFO || fields[POLICY] == SCHED_RR || fields[POLICY] == SCHED_DEADLINE;
    stat->ignores_children = fields[IGNORED] >> (SIGCHLD - 1) & 1;
    return true;
}

bool procfs_stat(int directory, const char *path, struct proc_stat *stat) {
    int file = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const char *text = procfs_read(file, &(ssize_t){0});
    close(file);
    return procfs_parse_stat(text, stat);
}

void procfs_list(int directory, void (*each)(void *context, pid_t number), void *context) {
    struct entry {
        u64 inode, offset;
        unsigned short size;
        char type, name[];
    };
    u64 entries[2048];
    lseek(directory, 0, SEEK_SET);
    for (long size; (size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size;) {
            const struct entry *entry = (struct entry *)((char *)entries + at);
            if (atoi(entry->name))
                each(context, atoi(entry->name));
            at += entry->size;
        }
}
