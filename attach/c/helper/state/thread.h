/* What the helper keeps of one thread. */
#pragma once
#include "kernel/counter.h"
#include "kernel/os_thread.h"

#define MAX_STATES 64

/* One PyThreadState. A thread has one for each interpreter that it has entered. */
struct state_link {
    u64 address, serial, interpreter, interpreter_id, gil;
};

struct thread {
    struct os_thread os;
    struct target *target;
    u64 visited_in; /* the number of the tick or, in wall mode, of the period */
    bool hot; /* looked at on every tick */
    bool stopping; /* a stop was asked for and has not arrived */
    bool was_in_python; /* just before that */
    u32 penalty; /* to read it outside Python without a stop, fading */

    u64 pthread;
    struct state_link *states; /* innermost first */
    u32 state_count;
    struct buffer prefetch;
    struct {
        u64 slot, hash, until;
    } known_name;
    struct buffer name; /* the last that `threading` had for it */
    char placeholder[16]; /* its name until `threading` has one */
    bool has_nameless_samples;

    /* Wall mode: the last sample stands for every tick from `since_tick` until the next. */
    struct sample last_sample;
    bool has_last_sample;
    u64 since_tick;

    struct counter counter;
    bool is_traced, was_armed;
};

struct threads {
    struct thread **items;
    u32 count, capacity;
};
