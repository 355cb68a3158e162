#include "native.h"

#include <string.h>

#include "helper/python/interpreters.h"
#include "helper/python/passes.h"
#include "helper/state/outbox.h"
#include "kernel/maps.h"
#include "kernel/privileges.h"
#include "kernel/stop.h"
#include "walk/transfers.h"
#include "walk/unwind/weave.h"

#define SHORTEST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE SECOND

static struct unwinder unwinder[1];
static enum { NOTHING, COPIED, UNWOUND } captured;
static struct registers registers;
static u32 images_sent;
static bool has_news;

static void add_mapping(void *space, const struct mapping *mapping) {
    space_add(space, mapping->start, mapping->end, mapping->offset, mapping->is_executable, mapping->inode,
              mapping->path);
}

/* The mappings are listed again if the frames suggest that they have changed: that is certain if the thread stands in
 * none of them. But a wrong unwind entry can lead outside them every time, so each listing in vain doubles a pause. */
static bool should_list_mappings(const struct target *target) {
    bool is_generated = unwinder->depth && !unwinder->frames[unwinder->depth - 1].image;
    if (unwinder->ending == MISLED || (unwinder->ending == AT_UNMAPPED && !unwinder->depth))
        return true;
    return (unwinder->ending == AT_UNMAPPED || is_generated) && now() >= target->code.listed_at + target->code.pause;
}

static void unwind_captured(struct thread *thread, bool is_still) {
    struct target *target = thread->target;
    unwind(unwinder, &target->code.space, &target->os.memory, registers);
    if (should_list_mappings(target)) {
        u32 depth = unwinder->depth;
        bool was_misled = unwinder->ending == MISLED;
        space_clear(&target->code.space);
        maps_list(&target->os, add_mapping, &target->code.space);
        if (is_still || !was_misled) /* otherwise the library may have been replaced since the capture */
            unwind(unwinder, &target->code.space, &target->os.memory, registers);
        bool has_helped = was_misled || unwinder->depth > depth;
        target->code.listed_at = now();
        target->code.pause = has_helped ? 0 : MIN(2 * target->code.pause ?: SHORTEST_PAUSE, LONGEST_PAUSE);
    }
    if (unwinder->ending == AT_ROOT)
        thread->stack_top = unwinder->frames[unwinder->depth - 1].high;
    captured = UNWOUND;
}

/* The main thread's stack ends where the kernel put its arguments, and any other's below its descriptor. Thread-local
 * variables lie in between, so the end that an unwinding has found is better. */
static u64 end_of_stack(const struct thread *thread, u64 descriptor) {
    return thread->stack_top ?: thread->os.tid == thread->target->os.pid ? thread->target->os.stack_start : descriptor;
}

/* Once the thread is released it may unload the library that it stands in, so that one is identified before. */
static bool stands_in_known_code(struct target *target) {
    const struct code_range *range =
        space_find(&target->code.space, &unwinder->images, &target->os.memory, registers.values[PROGRAM_COUNTER]);
    return range && (!range->image || images_are_in_place(&unwinder->images, &target->os.memory, &range, 1));
}

/* A thread is unwound at once if it stands in new code, or is not on its own stack, as in some signal handlers. */
static void capture(struct thread *thread, u64 descriptor) {
    const struct memory *memory = &thread->target->os.memory;
    u64 start = registers.values[STACK_POINTER] - RED_ZONE;
    captured = COPIED;
    if (!stands_in_known_code(thread->target) ||
        !c_stack_copy(&unwinder->stack, memory, start, end_of_stack(thread, descriptor))) {
        c_stack_follow(&unwinder->stack, memory);
        unwind_captured(thread, true);
    }
}

void native_capture_stopped(struct thread *thread) {
    struct kernel_registers given;
    captured = NOTHING;
    if (!stop_read_registers(thread->os.tid, &given, sizeof given))
        return;
    registers = registers_from_kernel(&given);
    capture(thread, thread_pointer_of(&given));
}

void native_capture_sleeper(struct thread *thread) {
    u64 stack_pointer, program_counter;
    captured = NOTHING;
    if (!thread_sleeps_at(&thread->os, &stack_pointer, &program_counter))
        return;
    registers = registers_of_sleeper(stack_pointer, program_counter);
    capture(thread, thread->pthread);
}

void native_discard(void) {
    captured = NOTHING;
}

static void send_new_images(const struct target *target) {
    static struct buffer body;
    for (; images_sent < unwinder->images.count; images_sent++, has_news = true) {
        const struct image *image = unwinder->images.items[images_sent];
        body.size = 0;
        buffer_append(&body, image->head, sizeof image->head);
        buffer_append(&body, image->path, strlen(image->path));
        struct image_head head = {image->first_seen.start, image->first_seen.end, image->inode, target->os.pid};
        outbox_record(RECORD_IMAGE, &head, sizeof head, &body);
    }
}

static struct frame frame_of(struct woven woven) {
    if (woven.strand == STRAND_PYTHON)
        return reading->stack.frames[woven.index];
    if (woven.strand == STRAND_STAND_IN)
        return (struct frame){0, woven.index};
    const struct native_frame *frame = &unwinder->frames[woven.index];
    return (struct frame){outbox_function(frame->image, frame->function), frame->address - frame->function};
}

u32 native_number_stack(struct thread *thread) {
    static struct woven woven[MAX_WOVEN];
    static struct frame frames[MAX_WOVEN];
    const struct layout *layout = &thread->target->layout;
    if (captured == COPIED)
        unwind_captured(thread, false);
    if (captured == NOTHING)
        unwinder_give_up(unwinder);
    send_new_images(thread->target);
    struct python_side python = {reading->stack.depth,
                                 reading->stack.truncated,
                                 frames_have_anchors(layout) ? reading->stack.anchors : NULL,
                                 layout->eval_function,
                                 reading->collection.is_running,
                                 reading->collection.inner_frames,
                                 reading->collection.anchor};
    u32 count = weave(unwinder, &python, woven);
    for (u32 i = 0; i < count; i++)
        frames[i] = frame_of(woven[i]);
    return outbox_stack(frames, count, reading->stack.truncated);
}

bool native_may_stop(struct thread *thread) {
    struct target *target = thread->target;
    if (settings.nonblocking || !privileges_allow_stop(&thread->os))
        return false;
    if (!thread->state_count)
        return true;
    bool is_in_python = runtime_is_in_python(thread);
    snapshot_open(walker, &target->os.memory, &target->layout, &thread->call_prefetch);
    bool is_at_risk = transfers_may_be_in_one(walker, thread->states->address, is_in_python);
    snapshot_save_prefetch(walker, &thread->call_prefetch, STILL);
    return !is_at_risk;
}

bool native_has_news(void) {
    bool had_news = has_news;
    has_news = false;
    return had_news;
}

void native_forget_images(void) {
    unwinder_forget(unwinder);
    images_sent = 0;
}
