#include "affinity.h"

#include <sched.h>

#include "os_thread.h"
#include "wake.h"

#define CREDIT_PERIODS 4 /* a processor's credit fades over this many periods */
#define BURST_PERIODS 32 /* the credit that came in short bursts fades over this many */
#define BURST_SHARE 25 /* a processor gets its own tick if short bursts fill one part in this many of its time */
#define MAX_LATENESS 24 /* we back off from pinning when late wakes outnumber prompt ones by this many */
#define BACKOFF_TICKS 1000 /* how long we then stay unpinned; it doubles with each further back-off */
#define MOST_DOUBLINGS 4
#define WINDOW_PERIODS 48 /* samples are compared with the targets' CPU time after this many periods of it */

static cpu_set_t allowed;
static int pinned_to = NO_PROCESSOR;
static int highest = NO_PROCESSOR; /* the highest processor that has had any credit */
static struct {
    u64 all, bursts;
} credits[CPU_SETSIZE]; /* the targets' recent CPU time on each processor */
static u32 lateness; /* rises with each late wake, and falls with each prompt one */
static u32 backoff, backoffs; /* the ticks left until we pin again, and how often in a row we have backed off */
static struct {
    u64 cpu, samples, late_wakes;
} window; /* totals since the last review_window that had enough to judge */
static bool is_missing_samples;

void affinity_prepare(void) {
    sched_getaffinity(0, sizeof allowed, &allowed);
}

void affinity_credit(int processor, u64 cpu, bool in_short_bursts) {
    if (processor < 0 || processor >= CPU_SETSIZE)
        return;
    credits[processor].all += cpu;
    credits[processor].bursts += cpu * in_short_bursts;
    highest = MAX(highest, processor);
    window.cpu += cpu;
}

void affinity_note_sample(void) {
    window.samples++;
}

static void back_off(void) {
    backoff = BACKOFF_TICKS << MIN(backoffs, MOST_DOUBLINGS);
    backoffs++;
    lateness = MAX_LATENESS / 2;
}

/* With less scheduler weight than a target, we may be late whenever it runs and prompt whenever it sleeps. Few wakes
 * are then late, but they are the ones that count, and the samples fall far short of its CPU time. */
static void review_window(u64 period) {
    u64 expected = window.cpu / period, missing = expected - MIN(expected, window.samples);
    if (expected < WINDOW_PERIODS)
        return;
    is_missing_samples = 5 * missing > 2 * expected && 2 * window.late_wakes > missing;
    if (!backoff && is_missing_samples)
        back_off();
    else if (!backoff)
        backoffs = 0;
    window = (typeof(window)){0};
}

/* The processor that we are pinned to counts double, because a move costs as much as a tick. */
static u64 score(int processor) {
    return (credits[processor].all * BURST_PERIODS / CREDIT_PERIODS + credits[processor].bursts)
           << (processor == pinned_to);
}

static u64 seed;

u32 affinity_choose(int processors[MAX_SAMPLING_CPUS], u64 period) {
    int best = NO_PROCESSOR;
    review_window(period);
    for (int processor = 0; processor <= highest; processor++) {
        credits[processor].all -= (credits[processor].all + CREDIT_PERIODS - 1) / CREDIT_PERIODS;
        credits[processor].bursts -= (credits[processor].bursts + BURST_PERIODS - 1) / BURST_PERIODS;
        if (score(processor) && affinity_may_pin(processor) && (best == NO_PROCESSOR || score(processor) > score(best)))
            best = processor;
    }
    u32 count = 0;
    if (best != NO_PROCESSOR)
        processors[count++] = best;
    for (int i = 0, first = random_below(&seed, highest + 2); i <= highest && count && count < MAX_SAMPLING_CPUS; i++) {
        int processor = (first + i) % (highest + 1);
        if (processor != best && credits[processor].bursts > period * BURST_PERIODS / BURST_SHARE &&
            affinity_may_pin(processor))
            processors[count++] = processor;
    }
    return count;
}

bool affinity_may_pin(int processor) {
    return !backoff && processor >= 0 && processor < CPU_SETSIZE && CPU_ISSET(processor, &allowed);
}

bool affinity_move(int processor) {
    if (processor == pinned_to && processor == sched_getcpu())
        return true;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    u64 began = now();
    if (sched_setaffinity(0, sizeof only, &only))
        return false;
    pinned_to = processor;
    wake_note_move(began);
    return true;
}

void affinity_step_aside(void) {
    if (pinned_to == NO_PROCESSOR || CPU_COUNT(&allowed) < 2)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(pinned_to, &others);
    sched_setaffinity(0, sizeof others, &others);
    wake_forget();
}

void affinity_release(void) {
    if (pinned_to != NO_PROCESSOR)
        sched_setaffinity(0, sizeof allowed, &allowed);
    pinned_to = NO_PROCESSOR;
}

bool affinity_may_mislead(void) {
    return wake_is_late() || is_missing_samples;
}

bool affinity_accept_wake(void) {
    window.late_wakes += wake_is_late();
    if (backoff) {
        backoff--;
        return true;
    }
    lateness = wake_is_late() ? lateness + 1 : lateness - (lateness > 0);
    if (lateness == MAX_LATENESS)
        back_off();
    return !wake_is_late();
}
