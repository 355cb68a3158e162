#include "seat.h"

#include <sched.h>

#define STEADY 16        /* ticks, before we sit down */
#define MAX_STEADY 16384 /* each time that we had to leave for being late, it takes four times as many */
#define MISS_COST 32     /* so we stay only while 97 ticks in 100 go well */
#define MAX_CREDIT 256
#define LATE (250 * MICROSECOND)
#define FORGIVEN_AFTER 1000

static cpu_set_t allowed;
static int seat = -1, candidate = -1, seen;
static u32 running, streak, needed = STEADY, credit, ticks_seated;

void seat_note(int processor)
{
    seen = processor;
    running++;
}

static void sit(int processor)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    streak = ticks_seated = 0;
    credit = MAX_CREDIT / 2;
    if ((seat >= 0 || !sched_getaffinity(0, sizeof allowed, &allowed)) && CPU_ISSET(processor, &allowed)
        && !sched_setaffinity(0, sizeof only, &only))
        seat = processor;
}

void seat_leave(void)
{
    if (seat >= 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
    seat = -1;
    streak = 0;
}

void seat_review(u64 lateness, bool may_sit)
{
    bool is_alone = running == 1 && may_sit && seen >= 0 && seen < CPU_SETSIZE, is_late = lateness > LATE;
    running = 0;
    if (seat < 0) {
        streak = is_alone && seen == candidate ? streak + 1 : 0;
        candidate = seen;
        if (streak >= needed)
            sit(seen);
    } else if (is_alone && seen == seat && !is_late) {
        credit = MIN(credit + 1, MAX_CREDIT);
        needed = ++ticks_seated > FORGIVEN_AFTER ? STEADY : needed;
    } else if (credit <= MISS_COST) {
        needed = is_late ? MIN(4 * needed, MAX_STEADY) : needed;
        seat_leave();
    } else {
        u32 left = credit - MISS_COST, so_far = ticks_seated;
        if (is_alone && seen != seat) /* the scheduler has moved it out of our way */
            sit(seen);
        credit = left;
        ticks_seated = so_far;
    }
}
