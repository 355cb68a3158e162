/* The helper's state for one thread of a target. */
#pragma once
#include "kernel/counter.h"
#include "kernel/os_thread.h"
#include "walk/locks.h"

#define MAX_STATES 64

/* One PyThreadState. A thread has one for each interpreter that it has entered. */
struct state_link {
    u64 address, serial, interpreter, interpreter_id, gil; /* `serial` is its id, which reveals a reused address */
};

struct awaited_lock {
    u64 address; /* 0 if the thread waits for nothing that has a holder */
    enum { THE_GIL, AN_RLOCK, A_LOCK } kind;
};

/* What a waiter needs to know of a holder: see samples/glimpses.h. */
struct glimpse {
    u64 tick; /* the number of the tick in which it was taken */
    u64 gil; /* the address of the GIL that the thread held, or 0 */
    struct holder_run run;
    bool knows_locks; /* `held` was looked for */
    struct held held;
};

struct thread {
    struct os_thread os;
    struct target *target;
    u64 visited_in; /* the last tick that visited it; outside CPU mode, the last period */
    bool hot; /* every tick looks at it: see threads.h */
    bool stopping; /* a stop has been requested and has not arrived */
    bool was_in_python; /* it was running Python just before the stop was requested */
    bool was_off_cpu; /* it could not run between the tick and its stop, which is only for its registers */
    enum state state_before_stop; /* if so */
    u64 displaced_for; /* and for how long we had kept it from its CPU by then */
    u32 penalty; /* rises when a read without a stop fails, and fades: see read_sparing_a_stop */

    u64 pthread; /* its pthread_t: the address of the C library's descriptor of it */
    struct state_link *states; /* innermost first */
    u32 state_count;
    struct buffer prefetch;
    struct buffer call_prefetch; /* the prefetch list of native_may_stop */
    u64 stack_top; /* where its outermost native frame ends, once that is known */
    struct {
        u64 slot; /* the address of the pointer to its name in its Thread object */
        u64 hash, until; /* the hash of that name, and when to look the slot up again */
    } known_name;
    struct buffer name; /* the last name that `threading` had for it, as a wire value */
    char placeholder[16]; /* its name until `threading` has one */
    bool has_nameless_samples; /* names_fill_in has work to do */

    /* In wall mode, the last sample stands for every tick from `since_tick` until the thread is sampled again. */
    struct sample last_sample;
    bool has_last_sample;
    u64 since_tick;

    u64 visited_at, sampled_at, sampled_in; /* the last ticks that visited and sampled it, and the latter's period */
    bool is_waiter; /* it is on its target's list of waiters */
    struct awaited_lock awaited; /* as of its last sample */
    struct glimpse glimpse;

    struct counter counter;
    bool is_traced; /* it stays seized, for perf events */
    bool was_armed; /* we have tried to open its counter, and need not try again */
};

struct threads {
    struct thread **items;
    u32 count, capacity;
};
