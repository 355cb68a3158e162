#include "wake.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "procfs.h"

#define LATE (15 * MICROSECOND) /* a wake is late if we waited this long in the run queue */
#define LATE_BY_TIMER (250 * MICROSECOND) /* the limit by the clock: without `schedstat`, and after a move */
#define SAME_INSTANT (2 * MICROSECOND)
#define PROCFS_MAGIC 0x9fa0

static int own_schedstat, own_sched;
static bool has_schedstat, has_sched, has_switches;

static struct {
    u64 slept_at, at;
    u64 runtime, waited, arrivals; /* from our own `schedstat` */
    u64 arrived_at; /* when we got the processor, by its own clock; 0 until `arrival` computes it */
    int processor;
    bool is_late;
    bool is_current; /* as far as we know, we have kept the processor since this wake */
    bool has_moved; /* we came from another processor, not from a sleep */
} wake, previous;

static const char *read_own(int file) {
    static char text[4096];
    text[MAX(pread(file, text, sizeof text - 1, 0), 0)] = 0;
    return text;
}

void wake_prepare(void) {
    own_schedstat = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
    own_sched = open("/proc/self/sched", O_RDONLY | O_CLOEXEC);
    has_schedstat = procfs_schedstat(read_own(own_schedstat)).arrivals;
    has_sched = procfs_number(read_own(own_sched), "\nse.exec_start");
    has_switches = has_schedstat || has_sched;
    if (!has_switches) { /* gVisor may show this count but leave it at 0, so we sleep once to raise it */
        int status = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
        usleep(100);
        has_switches = procfs_number(read_own(status), "\nvoluntary_ctxt_switches:");
        close(status);
    }
}

bool kernel_has_switches(void) {
    return has_switches;
}

bool kernel_has_sched(void) {
    return has_sched;
}

bool kernel_has_schedstat(void) {
    return has_schedstat;
}

/* A container may mount another file over /proc/loadavg, as lxcfs does, and gVisor's is made up. Neither is used. */
static int open_load(void) {
    struct statfs system;
    int file = kernel_has_switches() ? open("/proc/loadavg", O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0 || (!fstatfs(file, &system) && system.f_type == PROCFS_MAGIC))
        return file;
    close(file);
    return -1;
}

bool kernel_is_idle(void) {
    static bool is_opened;
    static int file;
    if (!is_opened)
        file = open_load();
    is_opened = true;
    char text[128];
    ssize_t size = file < 0 ? 0 : pread(file, text, sizeof text, 0);
    return size > 0 && memmem(text, size, " 1/", 3);
}

void wake_note_sleep(void) {
    wake.slept_at = now();
    /* After a short tick we cannot have waited for long since the wake, so `waited` is not read again. */
    if (has_schedstat && (!wake.is_current || wake.slept_at > wake.at + LATE_BY_TIMER))
        wake.waited = procfs_schedstat(read_own(own_schedstat)).waited;
    wake.is_current = false;
}

/* Our count of arrivals can fall behind our departures, like any thread's: see scheduler.h. */
static bool was_preempted_since_wake(u64 departures) {
    static u64 lost_arrivals;
    if (departures < wake.arrivals + lost_arrivals)
        return false;
    if (procfs_schedstat(read_own(own_schedstat)).arrivals != wake.arrivals)
        return true;
    lost_arrivals = departures + 1 - wake.arrivals;
    return false;
}

static u64 arrival(void) {
    if (!wake.arrived_at) { /* the kernel advances exec_start and the run time together, as at its own tick */
        const char *text = read_own(own_sched);
        u64 since = has_schedstat ? procfs_number(text, "\nse.sum_exec_runtime") - wake.runtime : 0;
        wake.arrived_at = procfs_number(text, "\nse.exec_start") - since;
        wake.is_current &= !has_schedstat || !was_preempted_since_wake(procfs_number(text, "\nnr_switches"));
    }
    return wake.arrived_at;
}

void wake_note(u64 due) {
    previous = wake;
    wake.at = now();
    wake.processor = sched_getcpu();
    wake.arrived_at = 0;
    wake.is_current = true;
    wake.has_moved = false;
    wake.is_late = wake.at > due + LATE_BY_TIMER;
    if (has_schedstat) {
        struct schedstat counts = procfs_schedstat(read_own(own_schedstat));
        wake.is_late = counts.waited - wake.waited > LATE;
        wake.runtime = counts.runtime;
        wake.waited = counts.waited;
        wake.arrivals = counts.arrivals;
    } else if (has_sched) {
        arrival();
    }
}

void wake_note_move(u64 began) {
    wake_note(began);
    wake.has_moved = true;
    wake.is_late = wake.at > began + LATE_BY_TIMER;
}

void wake_forget(void) {
    wake.is_current = false;
}

bool wake_has_displaced(u64 left_at) {
    u64 arrived_at = wake.is_current ? arrival() : 0;
    return wake.is_current && left_at <= arrived_at && left_at + SAME_INSTANT >= arrived_at;
}

u64 wake_slept(void) {
    return wake.is_current && !wake.has_moved ? wake.at - wake.slept_at : 0;
}

u64 wake_time(void) {
    return wake.at;
}

u64 wake_left_to_others(u64 woke_at) {
    bool is_next =
        previous.at == woke_at && previous.processor == wake.processor && previous.arrivals + 1 == wake.arrivals;
    return is_next && !wake.is_late ? wake.at - previous.at - (wake.runtime - previous.runtime) : 0;
}

bool wake_is_late(void) {
    return wake.is_late;
}

u64 wake_kept_since(u64 time) {
    u64 elapsed = now() - time;
    u64 own = elapsed >= LATE_BY_TIMER && has_schedstat ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
    return own ? MIN(elapsed, own - wake.runtime) : elapsed;
}
