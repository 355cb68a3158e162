#include "images.h"

#include <elf.h>
#include <string.h>

bool memory_fetch(const struct memory *memory, u64 address, void *into, size_t size) {
    return memory->read(memory, into, size, &(struct iovec){(void *)address, size}, 1) == size;
}

void space_clear(struct space *space) {
    space->ranges.size = space->paths.size = space->paths_in_use = space->header.start = 0;
}

void space_free(struct space *space) {
    release(space->ranges.data);
    release(space->paths.data);
    *space = (struct space){0};
}

void space_add(struct space *space, u64 start, u64 end, u64 offset, bool is_executable, u64 inode, const char *path) {
    if (space->ranges.size == MAX_CODE_RANGES * sizeof(struct code_range))
        return;
    if (!offset && (*path == '/' || !strcmp(path, "[vdso]"))) {
        space->paths.size = space->paths_in_use; /* drops the name before, unless that file had code */
        space->header = (struct extent){start, end};
        space->header_path = space->paths.size;
        buffer_append(&space->paths, path, strlen(path) + 1);
    }
    if (!is_executable)
        return;
    bool has_file = space->header.start && !strcmp(path, (char *)space->paths.data + space->header_path);
    struct code_range range = {start, end, offset, inode, .path = space->header_path};
    if (has_file) {
        range.header = space->header;
        space->paths_in_use = space->paths.size;
    }
    buffer_append(&space->ranges, &range, sizeof range);
}

/* Fills in what the program headers say, and the range's bias. Returns false unless they load this range. */
static bool read_segments(struct image *image, struct code_range *range) {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    memcpy(&header, image->head, sizeof header);
    if (memcmp(header.e_ident, ELFMAG "\2\1", SELFMAG + 2) || header.e_phoff > PAGE ||
        header.e_phoff + header.e_phnum * sizeof segment > PAGE)
        return false;
    bool is_loaded = false;
    for (u32 i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, image->head + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_GNU_EH_FRAME)
            image->table_at = segment.p_vaddr;
        if (!is_loaded && segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            range->offset >= segment.p_offset / PAGE * PAGE && range->offset < segment.p_offset + segment.p_filesz) {
            range->bias = range->start - range->offset + segment.p_offset - segment.p_vaddr;
            is_loaded = true;
        }
    }
    return is_loaded;
}

static u32 number_of(struct images *images, const struct image *found, const char *path) {
    for (u32 i = 0; i < images->count; i++) {
        const struct image *known = images->items[i];
        if (known->inode == found->inode && !strcmp(known->path, path) && !memcmp(known->head, found->head, PAGE))
            return i + 1;
    }
    if (images->count == MAX_IMAGES)
        return 0;
    struct image *image = memcpy(resize(NULL, sizeof *image), found, sizeof *image);
    image->path = strcpy(resize(NULL, strlen(path) + 1), path);
    image->starts_stacks = strstr(path, "/_greenlet.");
    images->items = resize(images->items, (images->count + 1) * sizeof *images->items);
    images->items[images->count] = image;
    return ++images->count;
}

static void examine(const struct space *space, struct images *images, const struct memory *memory,
                    struct code_range *range) {
    struct image *found = memset(&images->examined, 0, sizeof *found);
    found->inode = range->inode;
    found->first_seen = range->header;
    range->image = 0;
    range->epoch = images->epoch;
    range->is_examined = !range->header.start || memory_fetch(memory, range->header.start, found->head, PAGE);
    if (range->header.start && range->is_examined && read_segments(found, range))
        range->image = number_of(images, found, (char *)space->paths.data + range->path);
}

struct code_range *space_find(struct space *space, struct images *images, const struct memory *memory, u64 address) {
    struct code_range *ranges = (struct code_range *)space->ranges.data;
    for (size_t low = 0, high = space->ranges.size / sizeof *ranges; low < high;) {
        struct code_range *range = &ranges[(low + high) / 2];
        if (address < range->start) {
            high = range - ranges;
        } else if (address >= range->end) {
            low = range - ranges + 1;
        } else {
            if (!range->is_examined || range->epoch != images->epoch)
                examine(space, images, memory, range);
            return range;
        }
    }
    return NULL;
}

bool images_are_in_place(struct images *images, const struct memory *memory, const struct code_range *const *ranges,
                         u32 count) {
    struct iovec wanted[MAX_CHECKED_RANGES];
    for (u32 i = 0; i < count; i++)
        wanted[i] = (struct iovec){(void *)ranges[i]->header.start, COMPARED_BYTES};
    if (count && memory->read(memory, images->heads, count * COMPARED_BYTES, wanted, count) != count * COMPARED_BYTES)
        return false;
    for (u32 i = 0; i < count; i++)
        if (memcmp(images->heads[i], images->items[ranges[i]->image - 1]->head, COMPARED_BYTES))
            return false;
    return true;
}

void images_forget(struct images *images) {
    while (images->count) {
        struct image *image = images->items[--images->count];
        release(image->path);
        release(image->functions.data);
        release(image);
    }
    release(images->items);
    images->items = NULL;
    images->epoch++;
}
