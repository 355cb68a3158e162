#include "seat.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "procfs.h"

#define MEMORY 4        /* periods, over which a processor's credit fades */
#define BURST_MEMORY 32 /* the same for the part of it that came in short bursts */
#define LEAST_BURSTS 25 /* which earn it a seat if they fill one part in this many of its time */
#define LATE (15 * MICROSECOND)           /* in the run queue */
#define LATE_BY_TIMER (250 * MICROSECOND) /* where that is not shown, and so for a move, which itself takes time */
#define SAME_INSTANT (2 * MICROSECOND)
#define HOPELESS 24   /* late wakes more than prompt ones */
#define RESPITE 1000  /* ticks, before we try again; twice as many after each try that fails, up to: */
#define MOST_DOUBLINGS 4
#define TRIAL 48 /* periods of the targets' CPU time */

static int own_counts, own_clock;
static bool has_counts, has_clock, has_switches;
static cpu_set_t allowed;
static int seat = NO_PROCESSOR, highest = NO_PROCESSOR;
static struct { u64 all, bursts; } credits[CPU_SETSIZE];
static u32 lateness, respite, failures;
static struct { u64 cpu, samples, late_wakes; } trial;
static bool has_failed_trial;

static struct {
    u64 slept_at, at, runtime, waited, arrivals;
    u64 arrived_at; /* by the processor's clock; 0 until it is asked for */
    int processor;
    bool is_late, is_current, has_moved;
} wake, previous;

static const char *read_own(int file)
{
    static char text[4096];
    text[MAX(pread(file, text, sizeof text - 1, 0), 0)] = 0;
    return text;
}

void seat_prepare(void)
{
    sched_getaffinity(0, sizeof allowed, &allowed);
    own_counts = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
    own_clock = open("/proc/self/sched", O_RDONLY | O_CLOEXEC);
    has_counts = procfs_schedstat(read_own(own_counts)).arrivals;
    has_clock = procfs_number(read_own(own_clock), "\nse.exec_start");
    has_switches = has_counts || has_clock;
    if (!has_switches) { /* gVisor may have the line, with a zero */
        int status = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
        usleep(100);
        has_switches = procfs_number(read_own(status), "\nvoluntary_ctxt_switches:");
        close(status);
    }
}

bool seat_has_switches(void)
{
    return has_switches;
}

bool seat_has_clock(void)
{
    return has_clock;
}

bool seat_has_counts(void)
{
    return has_counts;
}

void seat_credit(int processor, u64 cpu, bool in_short_bursts)
{
    if (processor < 0 || processor >= CPU_SETSIZE)
        return;
    credits[processor].all += cpu;
    credits[processor].bursts += cpu * in_short_bursts;
    highest = MAX(highest, processor);
    trial.cpu += cpu;
}

void seat_note_sample(void)
{
    trial.samples++;
}

static void begin_respite(void)
{
    respite = RESPITE << MIN(failures, MOST_DOUBLINGS);
    failures++;
    lateness = HOPELESS / 2;
}

/* With less weight than a target, we may be late whenever it runs and prompt whenever it sleeps. Few wakes are then
 * late, but they are the ones that count, and the samples fall far short of its CPU time. */
static void review_trial(u64 period)
{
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
static u64 merit(int processor)
{
    return (credits[processor].all * BURST_MEMORY / MEMORY + credits[processor].bursts) << (processor == seat);
}

u32 seat_choose(int seats[MAX_SEATS], u64 period)
{
    int best = NO_PROCESSOR;
    review_trial(period);
    for (int processor = 0; processor <= highest; processor++) {
        credits[processor].all -= (credits[processor].all + MEMORY - 1) / MEMORY;
        credits[processor].bursts -= (credits[processor].bursts + BURST_MEMORY - 1) / BURST_MEMORY;
        if (merit(processor) && seat_is_open(processor) && (best == NO_PROCESSOR || merit(processor) > merit(best)))
            best = processor;
    }
    u32 count = 0;
    if (best != NO_PROCESSOR)
        seats[count++] = best;
    for (int i = 0, first = random_below(highest + 2); i <= highest && count && count < MAX_SEATS; i++) {
        int processor = (first + i) % (highest + 1);
        if (processor != best && credits[processor].bursts > period * BURST_MEMORY / LEAST_BURSTS && seat_is_open(processor))
            seats[count++] = processor;
    }
    return count;
}

bool seat_is_open(int processor)
{
    return !respite && processor >= 0 && processor < CPU_SETSIZE && CPU_ISSET(processor, &allowed);
}

void seat_note_sleep(void)
{
    wake.slept_at = now();
    /* After a short tick we have not waited since the wake. */
    if (has_counts && (!wake.is_current || wake.slept_at > wake.at + LATE_BY_TIMER))
        wake.waited = procfs_schedstat(read_own(own_counts)).waited;
    wake.is_current = false;
}

/* Our count of arrivals can fall behind our departures, like any thread's: see scheduler.h. */
static bool was_preempted_since_wake(u64 departures)
{
    static u64 lost_arrivals;
    if (departures < wake.arrivals + lost_arrivals)
        return false;
    if (procfs_schedstat(read_own(own_counts)).arrivals != wake.arrivals)
        return true;
    lost_arrivals = departures + 1 - wake.arrivals;
    return false;
}

static u64 arrival(void)
{
    if (!wake.arrived_at) { /* the kernel brings both up to date together, as at its own tick */
        const char *text = read_own(own_clock);
        u64 since = has_counts ? procfs_number(text, "\nse.sum_exec_runtime") - wake.runtime : 0;
        wake.arrived_at = procfs_number(text, "\nse.exec_start") - since;
        wake.is_current &= !has_counts || !was_preempted_since_wake(procfs_number(text, "\nnr_switches"));
    }
    return wake.arrived_at;
}

void seat_note_wake(u64 due)
{
    previous = wake;
    wake.at = now();
    wake.processor = sched_getcpu();
    wake.arrived_at = 0;
    wake.is_current = true;
    wake.has_moved = false;
    wake.is_late = wake.at > due + LATE_BY_TIMER;
    if (has_counts) {
        struct schedstat counts = procfs_schedstat(read_own(own_counts));
        wake.is_late = counts.waited - wake.waited > LATE;
        wake.runtime = counts.runtime;
        wake.waited = counts.waited;
        wake.arrivals = counts.arrivals;
    } else if (has_clock) {
        arrival();
    }
}

bool seat_take(int processor)
{
    if (processor == seat && processor == sched_getcpu())
        return true;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    u64 began = now();
    if (sched_setaffinity(0, sizeof only, &only))
        return false;
    seat = processor;
    seat_note_wake(began);
    wake.has_moved = true;
    wake.is_late = wake.at > began + LATE_BY_TIMER;
    return true;
}

void seat_step_aside(void)
{
    if (seat == NO_PROCESSOR || CPU_COUNT(&allowed) < 2)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(seat, &others);
    sched_setaffinity(0, sizeof others, &others);
    wake.is_current = false;
}

void seat_leave(void)
{
    if (seat != NO_PROCESSOR)
        sched_setaffinity(0, sizeof allowed, &allowed);
    seat = NO_PROCESSOR;
}

bool seat_has_displaced(u64 left_at)
{
    u64 arrived_at = wake.is_current ? arrival() : 0;
    return wake.is_current && left_at <= arrived_at && left_at + SAME_INSTANT >= arrived_at;
}

u64 seat_slept(void)
{
    return wake.is_current && !wake.has_moved ? wake.at - wake.slept_at : 0;
}

u64 seat_woke_at(void)
{
    return wake.at;
}

u64 seat_left_to_others(u64 woke_at)
{
    bool is_next = previous.at == woke_at && previous.processor == wake.processor && previous.arrivals + 1 == wake.arrivals;
    return is_next && !wake.is_late ? wake.at - previous.at - (wake.runtime - previous.runtime) : 0;
}

bool seat_is_late(void)
{
    return wake.is_late;
}

bool seat_may_mislead(void)
{
    return wake.is_late || has_failed_trial;
}

u64 seat_kept_since(u64 time)
{
    u64 elapsed = now() - time;
    u64 own = elapsed >= LATE_BY_TIMER && has_counts ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
    return own ? MIN(elapsed, own - wake.runtime) : elapsed;
}

bool seat_accept_wake(void)
{
    trial.late_wakes += wake.is_late;
    if (respite) {
        respite--;
        return true;
    }
    lateness = wake.is_late ? lateness + 1 : lateness - (lateness > 0);
    if (lateness == HOPELESS)
        begin_respite();
    return !wake.is_late;
}
