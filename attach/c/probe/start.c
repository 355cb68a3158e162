/* Starts the heap probe, which the *launcher*, `stillframe heap`, names in LD_PRELOAD. In a program that is not Python
 * it does nothing, and leaves the environment for any Python that the program starts. It imports nothing, and holds no
 * object.
 *
 * STILLFRAME_PROBE is `SOCKET TOKEN INTERVAL DEPTH CAPACITY INHERIT`. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "hooks.h"
#include "samples.h"

#define EXPORTED __attribute__((visibility("default")))
#define VARIABLE "STILLFRAME_PROBE"
#define LAUNCHER_PATIENCE 10000 /* milliseconds */

EXPORTED struct header *stillframe_heap;

static struct {
    char socket[64], token[64];
    unsigned long interval, depth, capacity, inherit;
} launch;
static allocator_access *get_allocator, *set_allocator;
static bool is_wanted;
static int childs_table;

/* Sends the table's descriptor to the launcher. Except in a fork, it then waits for the launcher to add the layout. */
static bool hand_over(int table, bool is_fork) {
    struct sockaddr_un address = {AF_UNIX, {0}};
    size_t length = strlen(launch.socket);
    memcpy(address.sun_path + 1, launch.socket, length);
    union {
        struct cmsghdr head;
        char space[CMSG_SPACE(sizeof table)];
    } control = {.head = {.cmsg_len = CMSG_LEN(sizeof table), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.head), &table, sizeof table);
    struct iovec words[] = {{launch.token, strlen(launch.token)}, {" fork", is_fork ? 5 : 0}};
    struct msghdr message = {
        .msg_iov = words, .msg_iovlen = 2, .msg_control = &control, .msg_controllen = sizeof control};
    int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool is_sent = !connect(link, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
                   sendmsg(link, &message, MSG_NOSIGNAL) > 0;
    while (is_sent && !is_fork && poll(&(struct pollfd){link, POLLIN, 0}, 1, LAUNCHER_PATIENCE) < 0 && errno == EINTR)
        ;
    close(link);
    return is_sent;
}

/* The table is copied before the fork, because afterwards the parent would go on changing the shared memory. */
static void before_fork(void) {
    int error = errno;
    samples_lock();
    childs_table = stillframe_heap ? table_copy() : -1;
    errno = error;
}

static void in_parent(void) {
    int error = errno;
    close(childs_table);
    samples_unlock(false, true);
    errno = error;
}

static void in_child(void) {
    int error = errno;
    if (childs_table >= 0 && table_map(childs_table, launch.capacity)) {
        header->taken = header->unrecorded; /* any rise shows that the child has done more than exec */
        table_zero_totals();
        hand_over(childs_table, true);
    } else {
        stillframe_heap = NULL;
    }
    close(childs_table);
    samples_unlock(true, stillframe_heap);
    errno = error;
}

/* glibc and musl export pthread_atfork under different names, and a missing symbol would stop the program starting. */
static bool watch_forks(void) {
    typedef void handler(void);
    int (*add)(handler *, handler *, handler *, void *) =
        dlsym(RTLD_DEFAULT, "__register_atfork") ?: dlsym(RTLD_DEFAULT, "pthread_atfork");
    dlerror();
    return add && !add(before_fork, in_parent, in_child, NULL);
}

static void start(void) {
    int table = table_create(launch.capacity);
    if (table >= 0 && table_map(table, launch.capacity)) {
        *header = (struct header){"stfheap1", launch.interval, launch.depth, .epoch = 1, .capacity = launch.capacity};
        if (hand_over(table, false) && header->commands_size && watch_forks()) {
            stillframe_heap = header;
            hooks_install(get_allocator, set_allocator);
        }
    }
    close(table);
}

/* The allocators cannot be wrapped before Python has chosen them. Its first call of sigaction comes after that, with
 * the GIL held, and before any code of `site` or the application. */
EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static int (*next)(int, const struct sigaction *, struct sigaction *);
    if (!next)
        next = dlsym(RTLD_NEXT, "sigaction");
    if (is_wanted && python.thread_state()) {
        int error = errno;
        is_wanted = false;
        start();
        errno = error;
    }
    return next(number, action, old);
}

/* The launcher put our path first in LD_PRELOAD, with a colon if that was set. A wrapper may have added more. */
static void restore_variables(void) {
    Dl_info us;
    char *preload = strdup(getenv("LD_PRELOAD") ?: "");
    char *ours = preload && dladdr(&launch, &us) ? strstr(preload, us.dli_fname) : NULL;
    if (ours) {
        char *rest = ours + strlen(us.dli_fname);
        bool was_set = *rest || ours > preload;
        rest += *rest != 0;
        memmove(ours - (!*rest && ours > preload), rest, strlen(rest) + 1);
        was_set ? setenv("LD_PRELOAD", preload, 1) : unsetenv("LD_PRELOAD");
    }
    free(preload);
    unsetenv(VARIABLE);
}

__attribute__((constructor)) static void on_load(void) {
    sigaction(SIGURG, NULL, NULL); /* looks up the real sigaction now, as dlsym is unsafe in a signal handler */
    get_allocator = dlsym(RTLD_DEFAULT, "PyMem_GetAllocator");
    set_allocator = dlsym(RTLD_DEFAULT, "PyMem_SetAllocator");
    python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.is_finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    dlerror();
    if (!get_allocator || !set_allocator || !python.thread_state || !python.is_finalizing)
        return;
    char *words = strdup(getenv(VARIABLE) ?: ""), *rest = words;
    unsigned long *numbers[] = {&launch.interval, &launch.depth, &launch.capacity, &launch.inherit};
    snprintf(launch.socket, sizeof launch.socket, "%s", strsep(&rest, " ") ?: "");
    snprintf(launch.token, sizeof launch.token, "%s", strsep(&rest, " ") ?: "");
    for (int i = 0; i < 4; i++)
        *numbers[i] = strtoul(strsep(&rest, " ") ?: "", NULL, 10);
    free(words);
    is_wanted = launch.interval && launch.capacity;
    if (!launch.inherit)
        restore_variables();
}
