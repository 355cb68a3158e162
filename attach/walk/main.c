/* The helper process: `_walk COMMANDS_FD RECORDS_FD [COMMAND...]`.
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

#include "commands.h"
#include "dormant.h"
#include "events.h"
#include "launch.h"
#include "sample.h"
#include "seat.h"
#include "stop.h"
#include "suspended.h"
#include "tick.h"

#define BATCH_PERIOD (250 * MILLISECOND)
#define SEND_PERIOD SECOND
#define WORTH_SENDING (32 << 10)
#define PENDING_POLL (2 * MILLISECOND)
#define PENDING_GRACE (200 * MILLISECOND)
#define MAX_BACKLOG (16 << 20)
#define SEATED_HOT_THREADS 8
#define IDLE_BATCH_PERIOD (2 * SECOND)
#define FEW_TARGETS 4
#define NEVER UINT64_MAX

static int commands, records, children;
static struct target **targets;
static u32 target_count;

static bool sampling, stalled, has_traps;
static u64 started_at, sent_at, slot, next_tick = NEVER, next_flush, deadline = NEVER;

void out_of_memory(void)
{
    abort();
}

/* One tick at a random moment of each period. Periodic work cannot hide from that, and unlike
 * exponential gaps it keeps the rate exact. Periods that we were too late for are passed over. */
static void schedule(u64 time)
{
    slot += settings.period;
    if (slot + settings.period <= time)
        slot = time;
    next_tick = slot + random_below(settings.period);
}

static void begin_all(void)
{
    for (u32 i = 0; i < target_count; i++)
        tick_begin(targets[i]);
}

static void drop_lost_targets(bool flush_first)
{
    u32 kept = 0;
    for (u32 i = 0; i < target_count; i++) {
        struct target *target = targets[i];
        if (!target->lost) {
            targets[kept++] = target;
            continue;
        }
        if (flush_first)
            tick_flush(target);
        sample_abandon_pending(target);
        events_end(target);
        wire_record(LOST, &target->id, sizeof target->id, NULL);
        target_close(target);
    }
    target_count = kept;
}

static void forget_definitions(void)
{
    wire_reset();
    frames_forget_code();
}

/* Among many targets, those with nothing to tell can wait. */
static void flush(bool is_routine)
{
    bool is_full = wire_is_full(), may_wait = is_routine && !is_full && target_count > FEW_TARGETS;
    u64 time = now();
    for (u32 i = 0; i < target_count && !stalled; i++)
        if (!may_wait || !dormant_is_silent(targets[i]) || time > targets[i]->batch_start + IDLE_BATCH_PERIOD)
            tick_flush(targets[i]);
    drop_lost_targets(false);
    if (is_full) {
        forget_definitions();
        begin_all();
    }
}

static void flush_now(void)
{
    if (sampling)
        flush(false);
    wire_record(FLUSHED, &(u64){now()}, sizeof(u64), NULL);
}

/* Waking the parent costs it more than a small batch does. At first it hears at once of any trouble. */
static bool is_worth_sending(u64 time)
{
    return wire_backlog() > WORTH_SENDING || time < started_at + SEND_PERIOD || time >= sent_at + SEND_PERIOD;
}

static void tick_all(void)
{
    for (u32 i = 0; i < target_count; i++)
        (settings.mode == EVENTS ? events_tick : tick)(targets[i]);
    drop_lost_targets(true);
}

/* All else that we do would take the thread's time too, so there must be little else. */
static bool may_sit(const struct target *target)
{
    return !settings.nonblocking && !settings.tasks && !target->stops_given_up && target->has_schedstat
        && target->hot.count <= SEATED_HOT_THREADS;
}

static void wait_for(struct pollfd *files, int count, u64 until)
{
    u64 time = now(), left = until > time ? until - time : 0;
    ppoll(files, count, &(struct timespec){left / SECOND, left % SECOND}, NULL);
}

static void serve_children(void)
{
    struct signalfd_siginfo info;
    while (read(children, &info, sizeof info) > 0)
        ;
    sample_serve_pending();
    has_traps = events_serve(targets, target_count, sampling && !stalled);
    launch_poll();
}

/* A stop still on its way may need its interrupted call mended, so give it a moment. */
static void settle(bool (*unsettled)(void))
{
    for (u64 until = now() + PENDING_GRACE; unsettled() && now() < until; serve_children())
        wait_for(&(struct pollfd){children, POLLIN, 0}, 1, now() + PENDING_POLL);
    sample_abandon_pending(NULL);
}

static void end_events(void)
{
    for (u32 i = 0; i < target_count && settings.mode == EVENTS; i++)
        events_end(targets[i]);
}

static void finish(void)
{
    if (sampling) {
        settle(sample_awaits_sample);
        for (u32 i = 0; i < target_count && settings.tasks && !stalled; i++)
            suspended_sample(targets[i], true);
        end_events();
        flush(false);
        if (!settings.once)
            forget_definitions();
        wire_record(FINISHED, &(u64){now()}, sizeof(u64), NULL);
    }
    seat_leave();
    sampling = stalled = false;
    next_tick = deadline = NEVER;
}

static void start(char *arguments)
{
    u64 mode = CPU, nonblocking = 0, duration = 0, once = 0, tasks = 0, locals = 0;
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
    }
    settings.mode = mode;
    settings.nonblocking = nonblocking;
    settings.tasks = tasks;
    settings.locals = locals;
    settings.once = once;
    sampling = true;
    begin_all();
    if (once) {
        tick_all();
        finish();
        return;
    }
    u64 time = started_at = now();
    deadline = duration ? time + duration : NEVER;
    next_flush = time + BATCH_PERIOD;
    slot = time - settings.period;
    if (mode == EVENTS)
        tick_all();
    schedule(time);
}

static void change_period(u64 period)
{
    if (!sampling)
        return;
    flush(false);
    settings.period = period;
    slot = 0;
    schedule(now());
}

static void add_target(char *arguments)
{
    struct target *target = parse_target(arguments);
    target->lost = !target_open(target);
    targets = resize(targets, (target_count + 1) * sizeof *targets);
    targets[target_count++] = target;
    tick_begin(target);
    if (sampling && settings.mode == EVENTS && !target->lost)
        events_tick(target);
    drop_lost_targets(false);
}

static void update_target(char *arguments)
{
    u64 id = 0;
    parse_number(arguments, "id", &id);
    for (u32 i = 0; i < target_count; i++)
        if (targets[i]->id == id) {
            struct layout before = targets[i]->layout;
            parse_facts(targets[i], arguments);
            if (memcmp(&before, &targets[i]->layout, sizeof before))
                tick_reconsider(targets[i]);
            if (sampling && settings.mode == EVENTS)
                events_tick(targets[i]);
        }
}

static void obey(char *line)
{
    const char *verb = strsep(&line, " ");
    if (!strcmp(verb, "target"))
        add_target(line);
    else if (!strcmp(verb, "update"))
        update_target(line);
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
    close(null);

    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    stop_prepare();
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    children = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);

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
    } attributes = {.size = sizeof attributes, .nice = getpriority(PRIO_PROCESS, 0), .slice = 300 * MICROSECOND};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int main(int count, char **arguments)
{
    if (count < 3) /* a witness of signals: see sampler/cli/launching.py */
        return read(STDIN_FILENO, &(char){0}, 1) != 0;
    pid_t parent = getppid();
    commands = atoi(arguments[1]);
    records = atoi(arguments[2]);
    fcntl(commands, F_SETFD, FD_CLOEXEC);
    fcntl(records, F_SETFD, FD_CLOEXEC);
    fcntl(records, F_SETFL, O_NONBLOCK);
    if (count > 3)
        launch(arguments + 3);
    stand_apart();

    bool must_send = true;
    for (;;) {
        if (must_send && !wire_send(records))
            break;
        must_send &= wire_backlog() > 0;
        bool ticking = sampling && target_count && !stalled;
        bool watch_children = sample_has_pending() || events_are_traced() || (launch_is_running() && !ticking);
        struct pollfd files[] = {{commands, POLLIN, 0},
                                 {watch_children ? children : -1, POLLIN, 0},
                                 {must_send ? records : -1, POLLOUT, 0},
                                 {events_descriptor(), POLLIN, 0}};
        u64 until = MIN(MIN(has_traps ? 0 : next_flush, deadline), ticking ? next_tick : NEVER);
        wait_for(files, 4, sample_has_pending() ? MIN(until, now() + PENDING_POLL) : until);

        bool was_running = launch_is_running();
        u32 had_targets = target_count;
        if (watch_children || files[3].revents)
            serve_children();
        u64 time = now();
        if (ticking && time >= next_tick && next_tick < deadline) {
            tick_all();
            seat_review(time - next_tick, target_count == 1 && may_sit(targets[0]));
            schedule(time);
        }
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
            if (stalled && !wire_backlog())
                begin_all();
            stalled = sampling && wire_backlog() > (stalled ? 0 : MAX_BACKLOG);
            if (stalled)
                end_events();
            launch_poll();
            next_flush = time + BATCH_PERIOD;
            if (!sampling || is_worth_sending(time)) {
                must_send = true;
                sent_at = time;
            }
        }
        if (files[0].revents && !read_commands())
            break;
        must_send |= files[0].revents || target_count != had_targets || was_running != launch_is_running();
    }
    sample_abandon_pending(NULL);
    settle(sample_has_pending);
    sampling = false;
    end_events();
    serve_children();
    return 0;
}
