/* The only code that stops and resumes a thread.
 *
 * A stop is PTRACE_SEIZE and PTRACE_INTERRUPT: no signal is sent, and if the helper dies the
 * kernel resumes the thread. No call here waits for long while we trace a thread. If the kernel
 * will not let one go, the helper ends. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

enum outcome { STOPPED, PENDING, OVER, REFUSED };

struct stop {
    pid_t tid, leader;
    u64 since; /* the last time at which it was known not to have stopped */
    int signal; /* one that the thread was about to take */
    bool in_sleep; /* it had just entered a call that blocks */
    u64 checked_at;
    bool seemed_stopped;
    u32 failed_releases;
};

/* Call it once all signals are blocked. */
void stop_prepare(void);
enum outcome stop_request(struct stop *stop, u64 spin, bool traces_others);
enum outcome stop_poll(struct stop *stop);
/* OVER, or PENDING if the thread was killed meanwhile and must still be waited for. */
enum outcome stop_release(struct stop *stop);

/* For events, a thread stays seized. It then stops by itself, for each signal and as it starts a thread. */
enum trap_kind { TRAP_OVERFLOW, TRAP_BIRTH, TRAP_JOB_CONTROL, TRAP_EXEC, TRAP_EXIT, TRAP_OTHER };

struct trap {
    pid_t tid;
    enum trap_kind kind;
    u64 since;
    int signal; /* the target's own, to be passed on */
    bool was_blocked; /* the thread has just unblocked signals */
};

/* If it fails with ETIMEDOUT, try again later. */
bool stop_seize(pid_t tid, bool traces_others);
bool stop_next_trap(struct trap *trap);
void stop_continue(const struct trap *trap);
void stop_let_go(const struct trap *trap);
