/* The unwinder as a shared library, for the reference reader. attach/native/library.py calls these through ctypes. */
#include <stdlib.h>

#include "walk/unwind/weave.h"

#define EXPORTED __attribute__((visibility("default")))

typedef size_t reader(u64 address, void *into, size_t size); /* gives `size`, or 0 */

struct session {
    struct memory memory; /* must come first, because its `read` casts it to the whole struct */
    reader *read;
    struct space space;
    struct unwinder unwinder;
    struct woven woven[MAX_WOVEN];
};

static size_t read_ranges(const struct memory *memory, void *into, size_t size, const struct iovec *ranges,
                          size_t count) {
    reader *read = ((const struct session *)memory)->read;
    size_t done = 0;
    for (size_t i = 0; i < count && done < size && read((u64)ranges[i].iov_base, (u8 *)into + done, ranges[i].iov_len);)
        done += ranges[i++].iov_len;
    return done;
}

EXPORTED struct session *open_session(reader *read) {
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        out_of_memory();
    session->memory.read = read_ranges;
    session->read = read;
    return session;
}

EXPORTED void close_session(struct session *session) {
    unwinder_forget(&session->unwinder);
    space_free(&session->space);
    free(session);
}

EXPORTED void add_mapping(struct session *session, u64 start, u64 end, u64 offset, u64 is_executable,
                          const char *path) {
    space_add(&session->space, start, end, offset, is_executable, 0, path);
}

/* With no `given` registers, the last two arguments are all that is known. With no stack pointer either, nothing is. */
EXPORTED void unwind_thread(struct session *session, const struct kernel_registers *given, u64 size, u64 stack_pointer,
                            u64 program_counter) {
    given = size == sizeof *given ? given : NULL;
    struct unwinder *u = &session->unwinder;
    unwinder_give_up(u);
    c_stack_follow(&u->stack, &session->memory);
    if (given || stack_pointer)
        unwind(u, &session->space, &session->memory,
               given ? registers_from_kernel(given) : registers_of_sleeper(stack_pointer, program_counter));
}

EXPORTED u64 weave_thread(struct session *session, u64 depth, u64 is_truncated, const u64 *anchors, u64 eval_function,
                          u64 is_collecting, u64 inside_collection, u64 collection_anchor) {
    struct python_side python = {MIN(depth, MAX_DEPTH), is_truncated,      anchors,          eval_function,
                                 is_collecting,         inside_collection, collection_anchor};
    return weave(&session->unwinder, &python, session->woven);
}

/* Gives a woven frame's strand and index. For a native frame, its function, its address and the address of its image's
 * header follow. */
EXPORTED void describe_frame(struct session *session, u64 at, u64 out[5]) {
    out[0] = session->woven[at].strand;
    out[1] = session->woven[at].index;
    if (out[0] != STRAND_NATIVE)
        return;
    const struct native_frame *frame = &session->unwinder.frames[out[1]];
    const struct image *image = session->unwinder.images.items[frame->image - 1];
    out[2] = frame->function;
    out[3] = frame->address;
    out[4] = image->first_seen.start;
}
