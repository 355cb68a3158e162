#include "affinity.h"

#include <sched.h>

#include "os_thread.h"
#include "wake.h"

#define MEMORY 4 /* periods, over which a processor's credit fades */
#define BURST_MEMORY 32 /* the same for the part of it that came in short bursts */
#define LEAST_BURSTS 25 /* which earn it a seat if they fill one part in this many of its time */
#define HOPELESS 24 /* late wakes more than prompt ones */
#define RESPITE 1000 /* ticks, before we try again; twice as many after each try that fails, up to: */
#define MOST_DOUBLINGS 4
#define TRIAL 48 /* periods of the targets' CPU time */

static cpu_set_t allowed;
static int pinned_to = NO_PROCESSOR, highest = NO_PROCESSOR;
static struct {
    u64 all, bursts;
} credits[CPU_SETSIZE];
static u32 lateness, respite, failures;
static struct {
    u64 cpu, samples, late_wakes;
} trial;
static bool has_failed_trial;

void affinity_prepare(void) {
    sched_getaffinity(0, sizeof allowed, &allowed);
}

void affinity_credit(int processor, u64 cpu, bool in_short_bursts) {
    if (processor < 0 || processor >= CPU_SETSIZE)
        return;
    credits[processor].all += cpu;
    credits[processor].bursts += cpu * in_short_bursts;
    highest = MAX(highest, processor);
    trial.cpu += cpu;
}

void affinity_note_sample(void) {
    trial.samples++;
}

static void begin_respite(void) {
    respite = RESPITE << MIN(failures, MOST_DOUBLINGS);
    failures++;
    lateness = HOPELESS / 2;
}

/* With less weight than a target, we may be late whenever it runs and prompt whenever it sleeps. Few wakes are then
 * late, but they are the ones that count, and the samples fall far short of its CPU time. */
static void review_trial(u64 period) {
    u64 expected = trial.cpu / period, missing = expected - MIN(expected, trial.samples);
    if (expected < TRIAL)
        return;
    has_failed_trial = 5 * missing > 2 * expected && 2 * trial.late_wakes > missing;
    if (!respite && has_failed_trial)
        begin_respite();
    else if (!respite)
        failures = 0;
    trial = (typeof(trial)){0};
}

/* The one that we are on counts double, as a move costs as much as a tick. */
static u64 merit(int processor) {
    return (credits[processor].all * BURST_MEMORY / MEMORY + credits[processor].bursts) << (processor == pinned_to);
}

static u64 chance;

u32 affinity_choose(int processors[MAX_SAMPLING_CPUS], u64 period) {
    int best = NO_PROCESSOR;
    review_trial(period);
    for (int processor = 0; processor <= highest; processor++) {
        credits[processor].all -= (credits[processor].all + MEMORY - 1) / MEMORY;
        credits[processor].bursts -= (credits[processor].bursts + BURST_MEMORY - 1) / BURST_MEMORY;
        if (merit(processor) && affinity_is_open(processor) && (best == NO_PROCESSOR || merit(processor) > merit(best)))
            best = processor;
    }
    u32 count = 0;
    if (best != NO_PROCESSOR)
        processors[count++] = best;
    for (int i = 0, first = random_below(&chance, highest + 2); i <= highest && count && count < MAX_SAMPLING_CPUS;
         i++) {
        int processor = (first + i) % (highest + 1);
        if (processor != best && credits[processor].bursts > period * BURST_MEMORY / LEAST_BURSTS &&
            affinity_is_open(processor))
            processors[count++] = processor;
    }
    return count;
}

bool affinity_is_open(int processor) {
    return !respite && processor >= 0 && processor < CPU_SETSIZE && CPU_ISSET(processor, &allowed);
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
    return wake_is_late() || has_failed_trial;
}

bool affinity_accept_wake(void) {
    trial.late_wakes += wake_is_late();
    if (respite) {
        respite--;
        return true;
    }
    lateness = wake_is_late() ? lateness + 1 : lateness - (lateness > 0);
    if (lateness == HOPELESS)
        begin_respite();
    return !wake_is_late();
}
