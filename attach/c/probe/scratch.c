/* The probe's own memory. It cannot come from malloc, because the probe may have been called by an allocator that holds
 * its locks. The probe's lock guards all of this. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "walk/base.h"

#define SMALLEST_CLASS 5 /* a block's size, with its head, is two to the power of its class */
#define OWN_MAPPING_CLASS 16
#define CHUNK (256 << 10)

struct head {
    u64 class;
    struct head *next; /* in a free list */
};

static struct head *free_lists[OWN_MAPPING_CLASS];
static u8 *chunk, *chunk_end;

static void *new_pages(size_t size) {
    void *pages = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (pages == MAP_FAILED)
        out_of_memory();
    return pages;
}

static struct head *new_block(u64 class) {
    if (class >= OWN_MAPPING_CLASS)
        return new_pages(1ull << class);
    struct head *block = free_lists[class];
    if (block) {
        free_lists[class] = block->next;
        return block;
    }
    if (chunk_end - chunk < 1 << class) {
        chunk = new_pages(CHUNK);
        chunk_end = chunk + CHUNK;
    }
    chunk += 1 << class;
    return (struct head *)(chunk - (1 << class));
}

void release(void *block) {
    if (!block)
        return;
    struct head *head = (struct head *)block - 1;
    if (head->class >= OWN_MAPPING_CLASS) {
        syscall(SYS_munmap, head, 1ull << head->class);
    } else {
        head->next = free_lists[head->class];
        free_lists[head->class] = head;
    }
}

void *resize(void *block, size_t size) {
    u64 class = MAX(64 - __builtin_clzll(sizeof(struct head) + size - 1), SMALLEST_CLASS);
    u64 old_class = block ? ((struct head *)block)[-1].class : 0;
    if (class <= old_class)
        return block;
    struct head *head = new_block(class);
    head->class = class;
    if (block)
        memcpy(head + 1, block, (1ull << old_class) - sizeof *head);
    release(block);
    return head + 1;
}
