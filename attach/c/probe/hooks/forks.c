#include "forks.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "launcher.h"
#include "probe/loaded.h"
#include "probe/lock.h"
#include "probe/samples.h"

typedef void handler(void);

static THREAD_LOCAL bool holds_lock;
/* A fork is no point at which a thread can be cancelled, and must not become one. */
static THREAD_LOCAL int cancel_state;
static int childs_table;

/* jemalloc locks itself for a fork before glibc locks its list of streams. If a thread with a stream's lock were kept
 * waiting for ours until then, all would hang. So that list is locked first, as glibc does for its own allocator. */
static struct {
    handler *lock, *unlock, *reset;
} streams;

static void find_streams(const void *its_malloc) {
    streams.unlock = dlsym(RTLD_DEFAULT, "_IO_list_unlock");
    streams.reset = dlsym(RTLD_DEFAULT, "_IO_list_resetlock");
    if (streams.unlock && streams.reset && !range_has(loaded_segment(streams.reset), its_malloc))
        streams.lock = dlsym(RTLD_DEFAULT, "_IO_list_lock");
}

/* The table is copied before the fork, because afterwards the parent would go on changing the shared memory. */
static void before_fork(void) {
    int error = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (streams.lock)
        streams.lock();
    if ((holds_lock = lock_take_for_fork()))
        childs_table = table_copy();
    if (stillframe_heap && (!holds_lock || childs_table < 0))
        __atomic_or_fetch(&header->unseen, UNSEEN_FORKS, __ATOMIC_RELAXED);
    errno = error;
}

static void after_fork(handler *free_streams) {
    int error = errno;
    if (holds_lock) {
        close(childs_table);
        lock_give();
    }
    if (streams.lock)
        free_streams();
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

static void in_parent(void) {
    after_fork(streams.unlock);
}

/* A child that gets no table of its own is refused the lock from now on, and so samples nothing. */
static void in_child(void) {
    int error = errno;
    if (holds_lock && childs_table >= 0 && table_replace(childs_table)) {
        samples_start_over();
        launcher_hand_over(childs_table, true);
    } else {
        stillframe_heap = NULL;
    }
    errno = error;
    after_fork(streams.reset);
}

/* glibc and musl export pthread_atfork under different names, and a missing symbol would stop the program starting. */
bool forks_watch(const void *its_malloc) {
    find_streams(its_malloc);
    int (*add)(handler *, handler *, handler *, void *) =
        dlsym(RTLD_DEFAULT, "__register_atfork") ?: dlsym(RTLD_DEFAULT, "pthread_atfork");
    dlerror();
    return add && !add(before_fork, in_parent, in_child, NULL);
}
