#include "lock.h"

#include <pthread.h>
#include <unistd.h>

#include "thread.h"

#define WAIT (50 * MILLISECOND)
#define WAITS_FOR_FORK 20

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static volatile u64 forks; /* odd while the lock is held for one */
static volatile u64 stuck_fork; /* the latest that was given up on, for which nobody waits again */
static THREAD_LOCAL volatile bool is_inside;

void lock_adopt(void) {
    owner = getpid();
}

int lock_owner(void) {
    return owner;
}

/* A thread that forks holds this lock while the C library takes its own, and the caller may hold one of those. */
static bool wait_for_mutex(void) {
    for (u64 waits = 0, seen = 0; !(forks & 1 && forks == stuck_fork); seen = forks) {
        u64 deadline = read_clock(CLOCK_REALTIME) + WAIT;
        if (!pthread_mutex_timedlock(&mutex, &(struct timespec){deadline / SECOND, deadline % SECOND}))
            return true;
        waits = forks == seen && seen & 1 ? waits + 1 : 0;
        if (waits == WAITS_FOR_FORK)
            stuck_fork = seen;
    }
    __atomic_add_fetch(&header->missed, 1, __ATOMIC_RELAXED);
    return false;
}

/* A signal handler may interrupt the lock's holder. A child that was made without fork's handlers, as by a raw system
 * call, still shares its parent's table. */
bool lock_take(void) {
    if (is_inside || !owner || owner != getpid())
        return false;
    is_inside = true;
    return is_inside = !pthread_mutex_trylock(&mutex) || wait_for_mutex();
}

bool lock_take_for_fork(void) {
    bool is_taken = lock_take();
    if (is_taken)
        forks++;
    return is_taken;
}

void lock_give(void) {
    forks += forks & 1;
    pthread_mutex_unlock(&mutex);
    is_inside = false;
}
