#include "native.h"

#include "lines.h"
#include "own_memory.h"
#include "table.h"
#include "walk/mapping.h"

#define MAX_NATIVE_FRAMES 256

static struct unwinder unwinder[1];
static struct space space;
static struct allowance for_listing = {.share = 100, .credit = SECOND};

static void add_mapping(char *line) {
    struct mapping each;
    if (mapping_parse(line, &each))
        space_add(&space, each.start, each.end, each.offset, each.is_executable, each.inode, each.path);
}

static bool ends_in_unknown_code(void) {
    return unwinder->ending == MISLED || unwinder->ending == AT_UNMAPPED ||
           (unwinder->depth && !unwinder->frames[unwinder->depth - 1].image);
}

/* The mappings are listed again when the frames suggest a new library. Only listings that were in vain are rationed. */
__attribute__((noinline)) static void unwind_self(void) {
    struct registers registers = registers_here();
    c_stack_follow(&unwinder->stack, &own_memory);
    unwind(unwinder, &space, &own_memory, registers);
    u64 start = now();
    if (ends_in_unknown_code() && allowance_has_room(&for_listing, start)) {
        space_clear(&space);
        lines_of("/proc/self/maps", add_mapping);
        unwind(unwinder, &space, &own_memory, registers);
        if (ends_in_unknown_code())
            allowance_charge(&for_listing, start);
    }
}

static struct entry *image_entry(const struct image *image) {
    static struct buffer body;
    struct image_head head = {image->first_seen.start, image->first_seen.end, image->inode, 0};
    body.size = 0;
    buffer_append(&body, &head, sizeof head);
    buffer_append(&body, image->head, sizeof image->head);
    buffer_append(&body, image->path, strlen(image->path));
    return entry_intern(IMAGE, mix((u64)image, 0), body.data, body.size, CODE_SIXTEENTHS);
}

static struct frame native_frame(const struct native_frame *frame) {
    u64 key = mix(frame->image, frame->function);
    struct entry *function = entry_find(FUNCTION, key), *image;
    if (!function && (image = image_entry(unwinder->images.items[frame->image - 1]))) {
        struct function_head head = {frame->function, entry_offset(image)};
        function = entry_intern(FUNCTION, key, &head, sizeof head, CODE_SIXTEENTHS);
    }
    return (struct frame){entry_offset(function), function ? frame->address - frame->function : STAND_IN_TRUNCATED};
}

void native_add_frames(const struct python_side *python, struct frame (*python_frame)(u32 index),
                       bool (*add)(struct frame)) {
    static struct woven woven[MAX_WOVEN];
    unwind_self();
    u32 count = weave(unwinder, python, woven), natives = 0, own_image = unwinder->frames[0].image;
    bool goes_on = true;
    for (const struct woven *each = woven; goes_on && each < woven + count; each++) {
        if (each->strand == STRAND_PYTHON)
            goes_on = add(python_frame(each->index));
        else if (each->strand == STRAND_STAND_IN)
            goes_on = add((struct frame){0, each->index});
        else if (natives == MAX_NATIVE_FRAMES) /* so that a deep recursion in C does not cost the Python frames */
            goes_on = add((struct frame){0, STAND_IN_NATIVE_GAP}), natives++;
        else if (natives < MAX_NATIVE_FRAMES && unwinder->frames[each->index].image != own_image)
            goes_on = add(native_frame(&unwinder->frames[each->index])), natives++;
    }
}
