#include "pending.h"

#include "samples.h"

#define EACH_PENDING(pending) \
    for (struct pending *pending = (struct pending *)pendings.data; \
         pending && (u8 *)pending < pendings.data + pendings.size; pending++)

void pending_add(const struct stop *stop, struct thread *thread) {
    if (thread)
        thread->stopping = true;
    buffer_append(&pendings, &(struct pending){*stop, thread}, sizeof(struct pending));
}

bool pending_await_sample(void) {
    EACH_PENDING (pending)
        if (pending->thread)
            return true;
    return false;
}

static void abandon(struct pending *pending) {
    if (pending->thread)
        pending->thread->stopping = false;
    pending->thread = NULL;
}

void pending_serve(void) {
    size_t kept = 0;
    EACH_PENDING (pending) {
        enum outcome outcome = stop_poll(&pending->stop);
        if (pending->thread && pending->thread->os.tid != pending->stop.tid)
            abandon(pending);
        if (outcome == STOPPED) {
            outcome = sample_stopped(&pending->stop, pending->thread);
            abandon(pending);
        }
        if (outcome == PENDING)
            ((struct pending *)pendings.data)[kept++] = *pending;
        else
            abandon(pending);
    }
    pendings.size = kept * sizeof(struct pending);
}

void pending_abandon_thread(struct thread *thread) {
    EACH_PENDING (pending)
        if (pending->thread == thread)
            abandon(pending);
}

void pending_abandon(const struct target *target) {
    EACH_PENDING (pending)
        if (pending->thread && (!target || pending->thread->target == target)) {
            sample_report(pending->thread, DROP_LATE, 0, 0);
            abandon(pending);
        }
}
