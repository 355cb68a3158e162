#include "glimpses.h"

#include "helper/python/passes.h"
#include "helper/state/timer.h"

void glimpse_take(struct thread *thread, u32 labels, u32 name) {
    const struct stack *stack = &reading->stack;
    bool is_collecting = reading->collection.is_running && !reading->collection.inner_frames;
    thread->glimpse = (struct glimpse){
        .tick = tick.number,
        .run = {thread->os.tid, labels, name, stack->depth && !is_collecting ? stack->frames->code : 0, is_collecting},
        .gil = reading->held_gil,
        .knows_locks = reading->knows_locks,
        .held = reading->held};
}
