/* The only code that stops and resumes a thread.
 *
 * A stop is PTRACE_SEIZE and PTRACE_INTERRUPT: no signal is sent, and if the helper dies the kernel resumes the thread.
 * No call here waits for long while we trace a thread. If the kernel will not release one, the helper exits. */
#pragma once
#include <sys/types.h>

#include "os_thread.h"

/* After PENDING, call stop_poll again. OVER means that the thread has ended or been released. */
enum outcome { STOPPED, PENDING, OVER, REFUSED };

struct stop {
    pid_t tid, leader;
    u64 asked_at;
    u64 since; /* the last time at which it was known not to have stopped */
    int signal; /* a signal that the thread was about to take, which the release passes on */
    bool in_sleep; /* it was stopped in a blocking system call, or by job control */
    u64 checked_at; /* when /proc was last asked whether the thread is in a tracer's stop */
    bool seemed_stopped; /* whether /proc said that it is */
    u32 failed_releases;
};

void stop_prepare(void); /* call it after blocking all signals: it unblocks SIGALRM */
/* Requests a stop, and polls for up to `spin` nanoseconds. `traces_others` says that we may trace other threads.
 * `known` is the thread, if we have its files open, or NULL. One that is dumping core stays PENDING until it ends. */
enum outcome stop_request(struct stop *stop, struct os_thread *known, u64 spin, bool traces_others);
enum outcome stop_poll(struct stop *stop);
/* Detaches. Returns OVER, or PENDING if the thread was killed meanwhile and must still be waited for. */
enum outcome stop_release(struct stop *stop);

bool stop_read_registers(pid_t tid, void *into, size_t size); /* of a stopped thread: its user_regs_struct */

/* For perf events a thread stays seized. It then stops by itself, in a *trap*, at each signal, clone and exec. */
enum trap_kind { TRAP_OVERFLOW, TRAP_BIRTH, TRAP_JOB_CONTROL, TRAP_EXEC, TRAP_EXIT, TRAP_OTHER };

struct trap {
    pid_t tid;
    enum trap_kind kind;
    u64 since; /* when we noticed the trap */
    int signal; /* the target's own signal, to be passed on */
    bool was_blocked; /* the overflow's signal was delayed until the thread unblocked it */
};

bool stop_seize(pid_t tid, bool traces_others); /* if it fails with ETIMEDOUT, try again later */
bool stop_next_trap(struct trap *trap);
void stop_continue(const struct trap *trap);
void stop_let_go(const struct trap *trap);
