#include "descriptors.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FROM_CACHE 0x4000 /* AT_STATX_DONT_SYNC */
#define ONLY_TYPE 1 /* STATX_TYPE */

/* The thread may be waiting for a file server that has hung, so the file system must not be asked. */
static bool is_named_pipe(int directory, const char *link) {
    struct {
        u8 before[28];
        uint16_t mode;
        u8 after[226];
    } status;
    return !syscall(SYS_statx, directory, link, FROM_CACHE, ONLY_TYPE, &status) && S_ISFIFO(status.mode);
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

void descriptor_identify(const struct os_process *process, int number, struct descriptor *found) {
    char link[48], *text = found->name;
    snprintf(link, sizeof link, "%d/fd/%d", process->reader, number);
    ssize_t size = readlinkat(process->directory, link, text, MAX_LABEL);
    text[MAX(size, 0)] = 0;
    found->number = number;
    found->only_wakes = starts_with(text, "anon_inode:");
    found->inode = starts_with(text, "socket:[") ? strtoull(text + strlen("socket:["), NULL, 10) : 0;
    found->may_only_wake = found->inode;
    found->kind = found->inode                              ? WAIT_SOCKET
                  : starts_with(text, "pipe:[")             ? WAIT_PIPE
                  : *text != '/'                            ? WAIT_UNKNOWN
                  : is_named_pipe(process->directory, link) ? WAIT_PIPE
                                                            : WAIT_FILE;
    if (*text != '/')
        *text = 0;
}
