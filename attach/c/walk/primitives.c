#include "primitives.h"

#include "attributes.h"
#include "code.h"
#include "locals.h"
#include "naming.h"

#define PATH(text) {U"" text, sizeof(text) - 1}

static const struct {
    u32 chars[32], length;
} FILES[] = {PATH("threading.py"), PATH("queue.py"), PATH("multiprocessing/synchronize.py"), PATH("asyncio/locks.py"),
             PATH("asyncio/queues.py")};

static bool polls_for_child(struct walker *w, const struct place *place) {
    u32 marks[] = {PATTERN(w, "_wait", "subprocess.py"), PATTERN(w, "wait", "multiprocessing/popen_fork.py"),
                   PATTERN(w, "poll", "multiprocessing/popen_forkserver.py")};
    return place_has_mark(w, place, marks[0]) || place_has_mark(w, place, marks[1]) ||
           place_has_mark(w, place, marks[2]);
}

void primitives_prepare(struct walker *w) {
    polls_for_child(w, &(struct place){0}); /* which adds its patterns */
}

u32 primitive_polled_child(struct walker *w) {
    u64 self = 0;
    for (u32 i = 0; i < MIN(w->stack->depth, MAX_POLLING_FRAMES) && !self; i++)
        if (w->places[i].marks && polls_for_child(w, &w->places[i]))
            local_named(w, &w->places[i], &(struct name)NAME("self"), &self);
    u64 pid = self ? unsigned_int(w, object_attribute(w, self, &(struct name)NAME("pid"))) : 0;
    pid = w->torn || pid > INT32_MAX ? 0 : pid;
    w->torn = false;
    return pid;
}

static bool is_in_primitive(struct walker *w, u32 at) {
    struct name path = {0};
    u64 file = at < w->stack->depth ? GET_WORD(w, w->places[at].code, code_file) : 0;
    for (size_t i = 0; file && i < sizeof FILES / sizeof *FILES; i++) {
        path.chars = FILES[i].chars;
        path.length = FILES[i].length;
        if (str_ends_in(w, file, '/', &path))
            return true;
    }
    return false;
}

bool primitive_is_entered(struct walker *w) {
    bool is_entered = is_in_primitive(w, 0);
    w->torn = false;
    return is_entered;
}

static bool runs(struct walker *w, u32 at, const struct name *function) {
    return at < w->stack->depth && str_ends_in(w, GET_WORD(w, w->places[at].code, code_name), '.', function);
}

static struct primitive join_of(struct walker *w, u64 thread, u64 identity, struct buffer *name) {
    size_t start = name->size;
    u64 pthread = unsigned_int(w, identity), text = object_attribute(w, thread, &(struct name)NAME("_name"));
    copy_str(w, text, MAX_LABEL, name);
    name->size = w->torn ? start : name->size;
    return (struct primitive){WAIT_THREAD, w->torn || pthread == ABSENT ? 0 : pthread};
}

/* A subclass's methods are part of the primitive. A thread's are in threading.py, but apart from `join` they are like
 * the program's code. */
static struct primitive describe(struct walker *w, u64 object, struct buffer *name) {
    const struct name join = NAME("join"), shutdown = NAME("_shutdown");
    u32 at = 0;
    for (; at < MIN(w->stack->depth, MAX_INNER_FRAMES); at++) {
        u64 self = 0;
        local_named(w, &w->places[at], &(struct name)NAME("self"), &self);
        if (!is_in_primitive(w, at) && (!self || self != object))
            break;
        u64 identity = self ? object_attribute(w, self, &(struct name)NAME("_ident")) : 0;
        if (identity && (runs(w, at, &join) || runs(w, at + 1, &join)))
            return join_of(w, self, identity, name);
        if (!self && runs(w, at, &shutdown))
            return (struct primitive){WAIT_THREAD, 0};
        if (identity || !object)
            break;
        object = self ?: object;
    }
    if (object && at < w->stack->depth && !w->torn)
        naming_append(w, at, object, name);
    return (struct primitive){object ? WAIT_LOCK : WAIT_UNKNOWN, 0};
}

struct primitive primitive_describe(struct walker *w, u64 lock, struct buffer *name) {
    struct primitive found = describe(w, lock, name);
    w->torn = false;
    return found;
}
