/* Starts the heap probe, which the *launcher*, `stillframe heap`, names in LD_PRELOAD. In a program that is not Python
 * it only passes calls on, and leaves the environment for any Python that the program starts. It imports nothing, and
 * holds no object.
 *
 * STILLFRAME_PROBE is `SOCKET TOKEN INTERVAL DEPTH CAPACITY INHERIT NATIVE`. */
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

#include "mmap.h"
#include "next.h"
#include "probe/lock.h"
#include "probe/samples.h"
#include "python.h"

#define VARIABLE "STILLFRAME_PROBE"
#define LAUNCHER_PATIENCE 10000 /* milliseconds */

EXPORTED struct header *stillframe_heap;

static struct {
    char socket[64], token[64];
    unsigned long interval, depth, capacity, inherit, native;
} launch;
static bool is_wanted;
static THREAD_LOCAL bool holds_lock; /* for a fork */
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
    if ((holds_lock = lock_take_for_fork()))
        childs_table = table_copy();
    errno = error;
}

static void in_parent(void) {
    int error = errno;
    if (holds_lock) {
        close(childs_table);
        lock_give();
    }
    errno = error;
}

/* A child that gets no table of its own is refused the lock from now on, and so samples nothing. */
static void in_child(void) {
    int error = errno;
    if (holds_lock && childs_table >= 0 && table_map(childs_table, launch.capacity)) {
        samples_start_over();
        hand_over(childs_table, true);
    } else {
        stillframe_heap = NULL;
    }
    errno = error;
    in_parent();
}

/* glibc and musl export pthread_atfork under different names, and a missing symbol would stop the program starting. */
static bool watch_forks(void) {
    typedef void handler(void);
    int (*add)(handler *, handler *, handler *, void *) =
        dlsym(RTLD_DEFAULT, "__register_atfork") ?: dlsym(RTLD_DEFAULT, "pthread_atfork");
    dlerror();
    return add && !add(before_fork, in_parent, in_child, NULL);
}

/* A program may have a malloc of its own, and a script may put an allocator before the probe in LD_PRELOAD. */
static bool is_malloc_ours(void) {
    char *(*volatile copy_of)(const char *) = strdup;
    u64 left = pause_countdown();
    char *copy = copy_of("");
    bool was_counted = countdown != PAUSED;
    countdown = left;
    free(copy);
    return was_counted;
}

static void start(void) {
    int table = table_create(launch.capacity);
    if (table >= 0 && next_is_found() && table_map(table, launch.capacity)) {
        bool sees_malloc = is_malloc_ours();
        *header = (struct header){.magic = "stfheap2",
                                  .interval = launch.interval,
                                  .depth = launch.depth,
                                  .epoch = 1,
                                  .capacity = launch.capacity,
                                  .has_native = launch.native,
                                  .unseen = sees_malloc ? 0 : UNSEEN_MALLOC};
        if (hand_over(table, false) && header->commands_size && watch_forks()) {
            stillframe_heap = header;
            mmap_leave_out(sees_malloc ? next.malloc : dlsym(RTLD_DEFAULT, "malloc"));
            python_hooks_install();
            samples_start();
        }
    }
    close(table);
}

/* The allocators cannot be wrapped before Python has chosen them. Its first call of sigaction comes after that, with
 * the GIL held, and before any code of `site` or the application. */
EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static int (*real)(int, const struct sigaction *, struct sigaction *);
    if (!real)
        real = dlsym(RTLD_NEXT, "sigaction");
    if (is_wanted && python.thread_state()) {
        int error = errno;
        is_wanted = false;
        start();
        errno = error;
    }
    return real(number, action, old);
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
    bool has_allocators = python_hooks_find();
    python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.is_finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    dlerror();
    if (!has_allocators || !python.thread_state || !python.is_finalizing)
        return;
    char *words = strdup(getenv(VARIABLE) ?: ""), *rest = words;
    unsigned long *numbers[] = {&launch.interval, &launch.depth, &launch.capacity, &launch.inherit, &launch.native};
    snprintf(launch.socket, sizeof launch.socket, "%s", strsep(&rest, " ") ?: "");
    snprintf(launch.token, sizeof launch.token, "%s", strsep(&rest, " ") ?: "");
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = strtoul(strsep(&rest, " ") ?: "", NULL, 10);
    free(words);
    is_wanted = launch.interval && launch.capacity;
    if (!launch.inherit)
        restore_variables();
}
