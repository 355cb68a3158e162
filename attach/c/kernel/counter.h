/* One thread's perf counter. On overflow it sends SIGURG to the thread or, if it is *quiet*, writes to a ring. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

struct counter {
    int file; /* 0 if there is none */
    void *ring; /* only a quiet counter has one */
    u64 armed_at; /* the count at the last overflow */
    u64 period; /* the number of events from there to the next overflow */
    u64 mean; /* the mean with which `period` was drawn */
    u64 reported; /* the count as of the last batch */
};

/* An overflow, as a quiet counter has recorded it. */
struct overflow {
    u64 count;
    i32 call; /* the system call's number, for a tracepoint */
};

bool counter_open(struct counter *counter, const struct event *event, pid_t tid, u64 mean);
/* Opens a counter that never overflows, and that new threads inherit. Returns its descriptor; -1 before Linux 5.13. */
int counter_open_inherited(const struct event *event, pid_t tid);
void counter_close(struct counter *counter);
u64 counter_read(const struct counter *counter);
/* Sets a new random period. The kernel applies it exactly only while the thread is off its CPU. */
void counter_draw(struct counter *counter, u64 mean);
bool counter_next_overflow(struct counter *counter, struct overflow *overflow);
