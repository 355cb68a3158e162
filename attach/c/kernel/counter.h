/* One thread's perf counter. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

struct counter {
    int file; /* 0 if there is none */
    void *ring;
    u64 armed_at, period; /* the count at the last overflow, and how many more make the next */
    u64 mean; /* that the period was drawn with */
    u64 reported;
};

/* An overflow, as a quiet counter has recorded it. */
struct overflow {
    u64 count;
    i32 call; /* the system call's number, for a tracepoint */
};

bool counter_open(struct counter *counter, const struct event *event, pid_t tid, u64 mean);
/* One that only counts, in this thread and in all that come from it. -1 on a kernel before 5.13. */
int counter_open_inherited(const struct event *event, pid_t tid);
void counter_close(struct counter *counter);
u64 counter_read(const struct counter *counter);
/* Draws the next period. It is exact only while the thread is off its CPU. */
void counter_draw(struct counter *counter, u64 mean);
bool counter_next_overflow(struct counter *counter, struct overflow *overflow);
