#include "waits.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "helper/python/interpreters.h"
#include "helper/state/outbox.h"
#include "helper/state/pending_list.h"
#include "helper/state/threads.h"
#include "kernel/sockets.h"
#include "walk/coroutines.h"
#include "walk/primitives.h"

#define SEARCH_SHARE 25 /* searching for sockets' peers may take one part in this many of the time */

static struct {
    struct wait_head head;
    struct buffer name; /* wire values */
    struct awaited_lock lock;
    int count; /* if it is not 0, `descriptors` say what the wait is for */
    bool is_several; /* the call can watch several, so some may be there only to wake it */
    bool is_over; /* a task is ready, and waits only for its turn */
    bool lacks_peer;
    struct descriptor descriptors[MAX_WATCHED];
} captured;

void waits_discard(void) {
    captured.head = (struct wait_head){0};
    captured.name.size = captured.count = captured.lock.address = captured.is_over = 0;
}

static void name_as(enum wait_kind kind, const char *text) {
    captured.head.kind = kind;
    if (*text)
        memcpy(append_value(&captured.name, TAG_BYTES, strlen(text) == MAX_LABEL, strlen(text)), text, strlen(text));
}

static void capture_child(i32 pid) {
    char text[16] = "";
    if (pid > 0)
        snprintf(text, sizeof text, "%d", pid);
    name_as(WAIT_PROCESS, text);
}

static void capture_descriptors(const struct target *target, const int *numbers, int count, bool is_several) {
    captured.is_several = is_several;
    for (captured.count = 0; captured.count < count; captured.count++)
        descriptor_identify(&target->os, numbers[captured.count], &captured.descriptors[captured.count]);
}

static void capture_path(u64 address) {
    char path[MAX_LABEL + 1] = "";
    for (u32 i = 0; i < MAX_LABEL && (path[i] = read_byte(walker, address + i)); i++)
        ;
    name_as(WAIT_FILE, walker->torn ? "" : path);
}

static void capture_futex(struct thread *thread, u64 futex, bool has_timeout) {
    u64 lock = lock_slept_on(walker, futex);
    struct primitive found = primitive_describe(walker, lock, &captured.name);
    if (!found.kind)
        return;
    const struct thread *joined = thread_by_pthread(thread->target, found.joined);
    captured.head.kind = found.kind;
    captured.head.is_endless = !has_timeout;
    captured.head.joined = joined && !has_timeout ? joined->os.tid : 0;
    enum ownership ownership = found.kind == WAIT_LOCK ? lock_ownership(walker, lock) : NO_OWNER;
    captured.lock = (struct awaited_lock){ownership ? lock : 0, ownership == OWNED_BY_RECORD ? AN_RLOCK : A_LOCK};
    snapshot_save_prefetch(walker, &thread->prefetch, STILL);
}

void waits_capture_sleeper(struct thread *thread, const struct call *call) {
    const u64 *arguments = call->arguments;
    int numbers[MAX_WATCHED] = {arguments[0]}, count;
    captured.head.kind = WAIT_CALL;
    memcpy(captured.head.call, call->name, sizeof call->name);
    bool may_poll = call->tells == TELLS_TIME || call->tells == TELLS_POLL || call->tells == TELLS_SELECT;
    u32 child = may_poll ? primitive_polled_child(walker) : 0;
    if (child) {
        capture_child(child);
        return;
    }
    switch (call->tells) {
    case TELLS_DESCRIPTOR:
        capture_descriptors(thread->target, numbers, 1, false);
        break;
    case TELLS_SOCKET: /* another thread may have closed it, and its number may be a file's by now */
        captured.head.kind = WAIT_SOCKET;
        capture_descriptors(thread->target, numbers, 1, false);
        captured.count = captured.descriptors->kind == WAIT_SOCKET;
        break;
    case TELLS_POLL:
    case TELLS_SELECT:
    case TELLS_EPOLL:
        count = call_watched(&thread->os, call, numbers);
        captured.head.kind = count ? WAIT_CALL : WAIT_SLEEP;
        capture_descriptors(thread->target, numbers, count, count > 1 || call->tells == TELLS_EPOLL);
        break;
    case TELLS_FILE_LOCK:
        descriptor_identify(&thread->target->os, *numbers, captured.descriptors);
        name_as(WAIT_LOCK, captured.descriptors->name);
        break;
    case TELLS_PATH:
    case TELLS_PATH_AT:
        capture_path(arguments[call->tells == TELLS_PATH_AT]);
        break;
    case TELLS_CHILD:
    case TELLS_CHILD_BY_ID:
        capture_child(call->tells == TELLS_CHILD ? arguments[0] : (i32)arguments[0] == P_PID ? arguments[1] : 0);
        break;
    case TELLS_FUTEX:
        capture_futex(thread, arguments[0], arguments[3]);
        break;
    case TELLS_LISTENER:
    case TELLS_TIME:
        captured.head.kind = call->tells == TELLS_TIME ? WAIT_SLEEP : WAIT_LISTENER;
        break;
    default:
        break;
    }
    walker->torn = false;
}

/* A future drops its callbacks when it is done. */
void waits_capture_task(const struct target *target, u64 task) {
    u64 future = future_awaited_by(walker, task);
    u64 callback = future && is_future(walker, future) ? future_callback(walker, future, 0) : 0;
    int number = walker->awaited.number;
    if (!callback)
        captured.is_over = true;
    else if (walker->awaited.action == ACTION_AWAITS_DESCRIPTOR)
        capture_descriptors(target, &number, 1, false);
    else if (walker->awaited.action == ACTION_AWAITS_CHILD)
        capture_child(number);
    else if (primitive_is_entered(walker))
        captured.head.kind = primitive_describe(walker, future, &captured.name).kind;
    else
        captured.head.kind =
            is_task(walker, future) || type_is_named(walker, type_of(walker, future), "_GatheringFuture") ? WAIT_TASK
            : callback_cancels_executor_job(walker, callback) ? WAIT_THREAD
                                                              : WAIT_UNKNOWN;
    walker->torn = false;
}

/* A search takes long where there are many sockets, and no thread may wait for it in a stop. */
static void find_peer(const struct target *target, struct descriptor *socket) {
    static struct allowance allowance = {SEARCH_SHARE, SECOND, 0};
    if (socket_find_peer(&target->os, socket, false))
        return;
    u64 start = now();
    captured.lacks_peer |= !socket_find_peer(
        &target->os, socket, settings.once || (allowance_has_room(&allowance, start) && !pending_exist()));
    allowance_charge(&allowance, start);
}

/* Several descriptors are described by as much as they have in common. A set that has any which only wake the thread
 * is an event loop's, whose nameless pipes do the same. */
static void describe_descriptors(const struct target *target) {
    struct descriptor *end = captured.descriptors + captured.count, *first = NULL;
    bool is_of_loop = false, share_kind = true, share_name = true;
    for (struct descriptor *each = captured.descriptors; each < end; each++) {
        find_peer(target, each);
        if (each->may_only_wake && captured.is_several)
            return;
        is_of_loop |= each->only_wakes && captured.is_several;
    }
    for (struct descriptor *each = captured.descriptors; each < end; each++) {
        if (is_of_loop && (each->only_wakes || (each->kind == WAIT_PIPE && !*each->name)))
            continue;
        first = first ?: each;
        share_kind &= each->kind == first->kind;
        share_name &= !strcmp(each->name, first->name);
    }
    if (first && first->kind && share_kind)
        name_as(first->kind, share_name ? first->name : "");
}

u32 waits_number(const struct target *target, enum state state) {
    static struct buffer run;
    captured.lacks_peer = false;
    if (state == STATE_RUNNING || state == STATE_WAITING_FOR_CPU || captured.is_over)
        return 0;
    if (state == STATE_WAITING_FOR_GIL)
        captured.head.kind = WAIT_GIL;
    describe_descriptors(target);
    run.size = 0;
    buffer_append(&run, &captured.head, sizeof captured.head);
    buffer_append(&run, captured.name.data, captured.name.size);
    return outbox_values(&run);
}

bool waits_lack_a_peer(void) {
    return captured.lacks_peer;
}

struct awaited_lock waits_lock(void) {
    return captured.lock;
}
