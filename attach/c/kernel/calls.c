#include "calls.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CROWD_PAUSE (10 * SECOND)

#define CALL(name, tells) {SYS_##name, tells, #name},
static const struct known_call {
    short number;
    u8 tells;
    char name[16];
} KNOWN[] = {
#include "call_table.h"
};

static void describe(struct call *call, const char *name) {
    for (const struct known_call *known = KNOWN; known < KNOWN + sizeof KNOWN / sizeof *KNOWN; known++)
        if (name ? !strcmp(known->name, name) : known->number == call->number) {
            call->tells = known->tells;
            memcpy(call->name, known->name, sizeof call->name);
            return;
        }
    snprintf(call->name, sizeof call->name, "syscall_%d", (short)call->number);
}

/* Only three calls are restarted in this way, and the kernel function in which the thread sleeps tells which. */
static void see_through_restart(struct os_thread *thread, struct call *call) {
    static const char *const restarted[] = {"futex", "nanosleep", "poll"};
    const char *function = thread_read_file(thread, WCHAN) ?: "";
    for (int i = 0; i < 3; i++)
        if (strstr(function, restarted[i]))
            describe(call, restarted[i]);
}

bool call_read(struct os_thread *thread, struct call *call) {
    char *at;
    const char *text = thread_read_file(thread, SYSCALL) ?: "";
    *call = (struct call){.number = strtol(text, &at, 10)};
    if (at == text || call->number < 0)
        return false;
    for (int i = 0; i < 6; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    describe(call, NULL);
    if (call->tells == TELLS_RESTART)
        see_through_restart(thread, call);
    return true;
}

static int polled(struct os_thread *thread, u64 array, u32 length, int *descriptors) {
    struct pollfd entries[MAX_WATCHED];
    if (length > MAX_WATCHED || !process_read(thread->process, array, entries, length * sizeof *entries))
        return -1;
    int count = 0;
    for (u32 i = 0; i < length; i++)
        if (entries[i].fd >= 0)
            descriptors[count++] = entries[i].fd;
    return count;
}

static int selected(struct os_thread *thread, u32 bits, const u64 *sets, int *descriptors) {
    u8 set[MAX_SELECTED / 8], any[MAX_SELECTED / 8] = {0};
    for (int i = 0; i < 3; i++) {
        if (bits > MAX_SELECTED || (sets[i] && !process_read(thread->process, sets[i], set, (bits + 7) / 8)))
            return -1;
        for (u32 byte = 0; sets[i] && byte < (bits + 7) / 8; byte++)
            any[byte] |= set[byte];
    }
    int count = 0;
    for (u32 bit = 0; bit < bits; bit++)
        if (any[bit / 8] >> bit % 8 & 1) {
            if (count == MAX_WATCHED)
                return -1;
            descriptors[count++] = bit;
        }
    return count;
}

/* The kernel locks an epoll set while it lists it, which would hold up an event loop that has thousands of connections.
 * So a set is listed only if it looks small: `selectors` asks for as many events as it has descriptors. */
static bool may_list(struct os_thread *thread, int epoll, u32 most_events) {
    if (thread->crowded_epoll.descriptor == epoll && now() < thread->crowded_epoll.until)
        return false;
    return most_events <= MAX_WATCHED ||
           procfs_number(thread_read_file(thread, STATUS) ?: "", "\nFDSize:") <= MAX_LISTABLE_DESCRIPTORS;
}

static int in_epoll(struct os_thread *thread, int epoll, u32 most_events, int *descriptors) {
    char path[48];
    snprintf(path, sizeof path, "%d/fdinfo/%d", thread->tid, epoll);
    int file =
        may_list(thread, epoll, most_events) ? openat(thread->process->directory, path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return -1;
    const char *text = procfs_read(file, &(ssize_t){0});
    close(file);
    int count = text ? 0 : -1;
    for (; text && (text = strstr(text, "\ntfd:")); count++) {
        if (count == MAX_WATCHED) {
            thread->crowded_epoll = (typeof(thread->crowded_epoll)){epoll, now() + CROWD_PAUSE};
            return -1;
        }
        descriptors[count] = atoi(text += strlen("\ntfd:"));
    }
    return count;
}

int call_watched(struct os_thread *thread, const struct call *call, int descriptors[MAX_WATCHED]) {
    const u64 *arguments = call->arguments;
    return call->tells == TELLS_POLL     ? polled(thread, arguments[0], arguments[1], descriptors)
           : call->tells == TELLS_SELECT ? selected(thread, arguments[0], arguments + 1, descriptors)
                                         : in_epoll(thread, arguments[0], arguments[2], descriptors);
}
