/* The helper process: `_walk COMMANDS_FD RECORDS_FD [ADOPTS_ORPHANS COMMAND...]`.
 *
 * One loop keeps the time for every target. It never blocks on its parent or on a target, it
 * is out of reach of the terminal's signals, and it ends when its parent does. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "accounts.h"
#include "batch.h"
#include "commands.h"
#include "endings.h"
#include "events.h"
#include "family.h"
#include "launch.h"
#include "pending.h"
#include "seat.h"
#include "suspended.h"
#include "tick.h"
#include "timer.h"
#include "trial.h"

#define BATCH_PERIOD (250 * MILLISECOND)
#define SEND_PERIOD SECOND
#define WORTH_SENDING (32 << 10)
#define PENDING_POLL (2 * MILLISECOND)
#define PENDING_GRACE (200 * MILLISECOND)
#define BETWEEN_LOOKS (100 * MICROSECOND)
#define MAX_BACKLOG (16 << 20)
#define NEVER UINT64_MAX

static int commands, records, children;
static bool sampling, stalled, has_traps;
static bool counts_from_birth; /* a command's first recording has all its time */
static u64 started_at, sent_at, next_flush, next_review, deadline = NEVER;

void out_of_memory(void)
{
    abort();
}

static void begin_all(void)
{
    for (u32 i = 0; i < target_count; i++)
        batch_begin(targets[i]);
}

static void forget_definitions(void)
{
    wire_reset();
    code_forget_all();
}

static void flush(bool is_routine)
{
    bool is_full = wire_is_full() || code_cache_is_full();
    if (stalled && is_routine)
        return;
    batch_send_all(is_routine && !is_full);
    if (is_full) {
        forget_definitions();
        begin_all();
    }
}

static void flush_now(void)
{
    family_review();
    if (sampling)
        flush(false);
    wire_record(FLUSHED, &(u64){now()}, sizeof(u64), NULL);
}

/* Waking the parent costs it more than a small batch does. At first it hears at once of any trouble. */
static bool is_worth_sending(u64 time)
{
    return wire_backlog() > WORTH_SENDING || time < started_at + SEND_PERIOD || time >= sent_at + SEND_PERIOD;
}

static void wait_for(struct pollfd *files, int count, u64 until)
{
    u64 time = now(), left = until > time ? until - time : 0;
    ppoll(files, count, &(struct timespec){left / SECOND, left % SECOND}, NULL);
}

static void tick_events(void)
{
    for (u32 i = 0; i < target_count && sampling && settings.mode == EVENTS; i++)
        events_tick(targets[i]);
}

/* Called on waking for a tick that was due then. */
static void take_tick(u64 due)
{
    if (settings.mode == EVENTS) {
        timer_begin_tick();
        tick_events();
        return;
    }
    u64 began = now();
    if (!pending_exist() && tick_take_first_look()) {
        seat_note_sleep();
        /* The scheduler lets us preempt again only once the others have had as much time as we took. */
        u64 time = now(), repayment = MIN(2 * (time - began), 3 * BETWEEN_LOOKS);
        wait_for(NULL, 0, due = time + MAX(BETWEEN_LOOKS, repayment));
    }
    seat_note_wake(due);
    /* Where waiting is sampled too, a tick that a stranger has delayed must stand: our threads were waiting then. */
    if (seat_accept_wake() || (settings.mode != CPU && !tick_has_displaced_any())) {
        timer_begin_tick();
        tick_take();
    }
}

static void serve_children(void)
{
    struct signalfd_siginfo info;
    while (read(children, &info, sizeof info) > 0)
        ;
    pending_serve();
    has_traps = events_serve(sampling && !stalled);
    launch_poll();
}

/* A stop still on its way may need its interrupted call mended, so give it a moment. */
static void settle(bool (*unsettled)(void))
{
    for (u64 until = now() + PENDING_GRACE; unsettled() && now() < until; serve_children())
        wait_for(&(struct pollfd){children, POLLIN, 0}, 1, now() + PENDING_POLL);
    pending_abandon(NULL);
}

static void end_events(void)
{
    for (u32 i = 0; i < target_count && settings.mode == EVENTS; i++)
        events_end(targets[i]);
}

static void finish(void)
{
    seat_leave();
    if (sampling) {
        settle(pending_await_sample);
        for (u32 i = 0; i < target_count && settings.tasks && !stalled; i++)
            if (targets[i]->has_layout && !targets[i]->lost)
                suspended_sample(targets[i], true);
        end_events();
        family_review();
        flush(false);
        if (!settings.once)
            forget_definitions();
        wire_record(FINISHED, &(u64){now()}, sizeof(u64), NULL);
    }
    family_set_sampling(sampling = stalled = false);
    deadline = NEVER;
}

static void start(char *arguments)
{
    u64 mode = CPU, nonblocking = 0, duration = 0, once = 0, tasks = 0, locals = 0, sums = 0;
    for (char *word; (word = strsep(&arguments, " "));) {
        parse_number(word, "mode", &mode);
        parse_number(word, "nonblocking", &nonblocking);
        parse_number(word, "max_hold", &settings.max_hold);
        parse_number(word, "period", &settings.period);
        parse_number(word, "duration", &duration);
        parse_number(word, "every", &settings.every);
        parse_number(word, "once", &once);
        parse_number(word, "tasks", &tasks);
        parse_number(word, "locals", &locals);
        parse_number(word, "sums", &sums);
    }
    settings.mode = mode;
    settings.nonblocking = nonblocking;
    settings.tasks = tasks;
    settings.locals = locals;
    settings.once = once;
    settings.sums = sums;
    family_review();
    for (u32 i = 0; i < target_count && !counts_from_birth; i++)
        accounts_begin(targets[i]);
    counts_from_birth = false;
    family_set_sampling(sampling = true);
    timer_start();
    begin_all();
    if (once) {
        timer_begin_only_tick();
        tick_take();
        finish();
        return;
    }
    u64 time = started_at = now();
    deadline = duration ? time + duration : NEVER;
    next_flush = time + BATCH_PERIOD;
    tick_events();
}

static void change_period(u64 period)
{
    if (!sampling)
        return;
    flush(false);
    settings.period = period;
    timer_start();
}

static void update(struct target *target, char *facts)
{
    struct layout before = target->layout;
    parse_facts(target, facts);
    if (memcmp(&before, &target->layout, sizeof before))
        tick_reconsider(target);
}

static void obey(char *line)
{
    const char *verb = strsep(&line, " ");
    u64 pid = 0;
    struct target *target = line && parse_number(line, "pid", &pid) ? family_member(pid) : NULL;
    if (!strcmp(verb, "watch"))
        family_watch(pid, strstr(line, " descendant=1"));
    else if (!strcmp(verb, "follow"))
        family_follow();
    else if (!strcmp(verb, "endings"))
        endings_watch();
    else if (!strcmp(verb, "target") && target)
        family_set_layout(target, line);
    else if (!strcmp(verb, "update") && target && target->has_layout)
        update(target, line);
    else if (!strcmp(verb, "lose") && target)
        target->lost = target->has_layout;
    else if (!strcmp(verb, "plan"))
        parse_plan(line);
    else if (!strcmp(verb, "start"))
        start(line);
    else if (!strcmp(verb, "period"))
        change_period(strtoull(line, NULL, 10));
    else if (!strcmp(verb, "forget_copies"))
        labels_forget_copies();
    else if (!strcmp(verb, "flush"))
        flush_now();
    else if (!strcmp(verb, "finish"))
        finish();
    else if (!strcmp(verb, "signal"))
        launch_signal(atoi(line));
    if (target)
        tick_events();
}

static bool read_commands(void)
{
    static struct buffer input;
    u8 chunk[4096], *end;
    ssize_t size = read(commands, chunk, sizeof chunk);
    if (size <= 0)
        return false;
    buffer_append(&input, chunk, size);
    while ((end = memchr(input.data, '\n', input.size))) {
        *end++ = 0;
        if (!strcmp((char *)input.data, "quit"))
            return false;
        obey((char *)input.data);
        input.size -= end - input.data;
        memmove(input.data, end, input.size);
    }
    return true;
}

static void stand_apart(void)
{
    setsid();
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO); /* the command's pipes must close when it closes them */
    dup2(null, STDOUT_FILENO);
    if (null > STDOUT_FILENO)
        close(null);

    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    stop_prepare();

    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    /* Slack would line our wake-ups up with the target's, and a long time slice would put
     * them off until it sleeps. Either would bias the samples. Neither setting needs privilege. */
    prctl(PR_SET_TIMERSLACK, 1);
    struct {
        u32 size, policy;
        u64 flags;
        i32 nice;
        u32 priority;
        u64 slice, deadline, period;
    } attributes = {.size = sizeof attributes, .nice = getpriority(PRIO_PROCESS, 0), .slice = 100 * MICROSECOND};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int main(int count, char **arguments)
{
    if (count == 2)
        return trial_run();
    if (count < 3) /* a witness of signals: see sampler/cli/steps/launching.py */
        return read(STDIN_FILENO, &(char){0}, 1) != 0;
    pid_t parent = getppid();
    commands = atoi(arguments[1]);
    records = atoi(arguments[2]);
    fcntl(commands, F_SETFD, FD_CLOEXEC);
    fcntl(records, F_SETFD, FD_CLOEXEC);
    fcntl(records, F_SETFL, O_NONBLOCK);
    seat_prepare();
    children = launch_prepare();
    if ((counts_from_birth = count > 4))
        launch(arguments + 4, atoi(arguments[3]));
    stand_apart();

    bool must_send = true;
    for (;;) {
        if (must_send && !wire_send(records))
            break;
        must_send &= wire_backlog() > 0;
        bool ticking = sampling && target_count && !stalled;
        bool watch_children = pending_exist() || events_are_traced() || launch_has_children();
        struct pollfd files[] = {{commands, POLLIN, 0},
                                 {watch_children ? children : -1, POLLIN, 0},
                                 {must_send ? records : -1, POLLOUT, 0},
                                 {events_descriptor(), POLLIN, 0},
                                 {endings_descriptor(), POLLIN, 0}};
        /* A move can take long, which no stopped thread may wait for. */
        u64 next_tick = ticking ? timer_next(!pending_exist()) : NEVER;
        u64 until = MIN(has_traps ? 0 : deadline, next_tick);
        if (!ticking || settings.period > REVIEW_PERIOD / 2) /* or else the chores can wait for a tick's wake */
            until = MIN(until, ticking ? MIN(next_flush, next_review) : next_flush);
        if (ticking)
            seat_note_sleep();
        wait_for(files, 5, pending_exist() ? MIN(until, now() + PENDING_POLL) : until);

        if (files[4].revents) /* first, as its parent is about to reap it */
            endings_serve();
        bool was_running = launch_is_running();
        if (files[1].revents || files[3].revents || pending_exist() || has_traps)
            serve_children();
        u64 time = now();
        if (time >= next_tick && next_tick < deadline)
            take_tick(next_tick);
        if (ticking && time >= next_review) {
            family_review();
            next_review = time + REVIEW_PERIOD;
        }
        endings_review();
        if (time >= deadline) {
            finish();
            must_send = true;
        }
        if (time >= next_flush) {
            if (getppid() != parent) /* a child that it forked may keep our pipe open */
                break;
            if (sampling)
                flush(true);
            /* A parent that is suspended reads nothing: leave the targets alone until it does. */
            stalled = sampling && wire_backlog() > (stalled ? 0 : MAX_BACKLOG);
            if (stalled)
                end_events();
            next_flush = time + BATCH_PERIOD;
            if (!sampling || is_worth_sending(time)) {
                must_send = true;
                sent_at = time;
            }
        }
        if (files[0].revents && !read_commands())
            break;
        family_drop_lost_layouts();
        must_send |= family_has_news() || files[0].revents || was_running != launch_is_running();
    }
    pending_abandon(NULL);
    settle(pending_exist);
    sampling = false;
    end_events();
    serve_children();
    return 0;
}
