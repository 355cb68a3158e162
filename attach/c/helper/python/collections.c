#include "collections.h"

#include <string.h>

#include "interpreters.h"

#define CLEARANCES 64
#define SEARCH_SHARE 50 /* searching for rivals may take one part in this many of the time */
#define SEARCH_CREDIT (250 * MILLISECOND) /* how much time without searches counts towards that */

/* A *clearance* says that a thread has no rival. With a GIL it lasts until that changes hands, as no other thread can
 * begin a collection before then. In a free-threaded build it lasts for the collection that the thread was seen in. */
static u64 clearances[CLEARANCES];

static u64 clearance_for(const struct thread *thread, const struct collection *found, u64 gil_switches) {
    const struct target *target = thread->target;
    u64 period = HAS(walker, thread_attached) ? found->number ?: ABSENT : gil_switches;
    if (period == ABSENT || target->interpreter_count != 1)
        return 0;
    return mix(mix(target->layout.serial, thread->os.tid), mix(period, target->threads.count));
}

/* A search takes 30 microseconds for each thread, while one is held. If there is no time for it, there may be one. */
static bool may_have_rival(const struct suspect *suspect) {
    static struct allowance allowance = {SEARCH_SHARE, SEARCH_CREDIT, 0};
    u64 start = now();
    if (!allowance_has_room(&allowance, start) && !settings.once)
        return true;
    bool has_rival = collector_has_rival(walker, suspect);
    allowance_charge(&allowance, start);
    return has_rival;
}

struct collection collections_find(const struct thread *thread, const struct suspect *suspects, u32 count,
                                   u64 gil_switches) {
    struct collection found = {0};
    u64 *held = &clearances[thread->os.tid % CLEARANCES];
    for (const struct suspect *suspect = suspects; suspect < suspects + count && !found.is_running; suspect++) {
        found = collector_find(walker, suspect);
        u64 needed = clearance_for(thread, &found, gil_switches);
        if (found.is_presumed && !(needed && *held == needed) && may_have_rival(suspect))
            found = (struct collection){0};
    }
    if (found.is_running || !count)
        *held = clearance_for(thread, &found, gil_switches);
    return found;
}

void collections_append_label(const struct collection *collection, struct buffer *labels) {
    static const char key[] = "gc_generation";
    if (!collection->is_running || collection->generation == NO_GENERATION)
        return;
    memcpy(append_value(labels, TAG_LATIN1, false, sizeof key - 1), key, sizeof key - 1);
    *(char *)append_value(labels, TAG_LATIN1, false, 1) = '0' + collection->generation;
}
