#include "snapshot.h"

#include <string.h>

#define PAGE 4096u
#define LINE 64u
#define MAX_PAGES 2048
#define MAX_RANGES 1024 /* the kernel's limit for one vectored read */
#define MAX_FETCHES 40000
#define MAX_CREDIT 6

/* Part of one page. In a recipe, `credit` is how many snapshots may yet leave it unused. */
struct range {
    u64 page;
    u32 start, end;
    u32 credit;
};

struct page {
    struct range held;
    u32 wanted_start, wanted_end;
    bool used, expected;
    u8 *data; /* the bytes from held.start on */
};

const struct layout *layout;
bool torn;
u64 last_word_at;

static const struct memory *source;
static u8 arena[MAX_PAGES * PAGE];
static size_t arena_used;
static struct page pages[MAX_PAGES], *latest;
static u32 page_count, fetches;
static struct { u32 generation, page; } index_of[2 * MAX_PAGES];
static u32 generation;
static struct range expected[MAX_RANGES];
static u32 expected_count;

static void forget_pages(void)
{
    arena_used = page_count = expected_count = 0;
    latest = NULL;
    if (!++generation) {
        memset(index_of, 0, sizeof index_of);
        generation = 1;
    }
}

static struct page *page_at(u64 address)
{
    for (u32 at = (address / PAGE * 0x9e3779b97f4a7c15) >> 40;; at++) {
        at %= 2 * MAX_PAGES;
        if (index_of[at].generation != generation) {
            index_of[at].generation = generation;
            index_of[at].page = page_count;
            pages[page_count] = (struct page){.held.page = address, .wanted_start = PAGE};
            return &pages[page_count++];
        }
        if (pages[index_of[at].page].held.page == address)
            return &pages[index_of[at].page];
    }
}

static void prefetch(const struct range *ranges, size_t count)
{
    static struct iovec vector[MAX_RANGES];
    while (count) {
        size_t batch = MIN(count, MAX_RANGES), joined = 0, size = 0, taken = 0;
        for (size_t i = 0; i < batch; i++) {
            u64 start = ranges[i].page + ranges[i].start, length = ranges[i].end - ranges[i].start;
            if (joined && (u64)vector[joined - 1].iov_base + vector[joined - 1].iov_len == start)
                vector[joined - 1].iov_len += length;
            else
                vector[joined++] = (struct iovec){(void *)start, length};
            size += length;
        }
        size_t got = memory_read(source, arena + arena_used, size, vector, joined);
        for (; taken < batch && got >= ranges[taken].end - ranges[taken].start; taken++) {
            struct page *page = page_at(ranges[taken].page);
            page->held = ranges[taken];
            if (!page->expected) { /* a recipe's range only grows, or a frame more would miss it */
                page->wanted_start = page->held.start;
                page->wanted_end = page->held.end;
            }
            page->data = arena + arena_used;
            arena_used += page->held.end - page->held.start;
            got -= page->held.end - page->held.start;
        }
        taken += taken < batch; /* pass over a range that is no longer mapped */
        ranges += taken;
        count -= taken;
    }
}

void snapshot_open(const struct memory *memory, const struct layout *of, const struct buffer *recipe)
{
    source = memory;
    layout = of;
    torn = false;
    fetches = 0;
    forget_pages();
    if (recipe)
        prefetch((const struct range *)recipe->data, recipe->size / sizeof(struct range));
}

void snapshot_expect(u64 address, u64 size)
{
    for (u64 part; size && address >= PAGE; address += part, size -= part) {
        if (expected_count == MAX_RANGES || page_count == MAX_PAGES
            || arena_used + (expected_count + 1) * PAGE > sizeof arena)
            return;
        u32 start = address % PAGE;
        struct page *page = page_at(address - start);
        part = MIN(size, PAGE - start);
        if (!page->expected && (start < page->held.start || start + part > page->held.end)) {
            page->expected = true;
            expected[expected_count++] = (struct range){address - start, 0, PAGE, page->held.credit};
        }
    }
}

void snapshot_fetch_expected(void)
{
    prefetch(expected, expected_count);
    expected_count = 0;
}

void snapshot_save_recipe(struct buffer *recipe)
{
    recipe->size = 0;
    for (struct page *page = pages; page < pages + page_count; page++) {
        u32 credit = page->used ? MIN(page->held.credit + 2, MAX_CREDIT) : MAX(page->held.credit, 1) - 1;
        if (!page->data || !credit || page->wanted_start >= page->wanted_end)
            continue;
        struct range range = {page->held.page, page->wanted_start / LINE * LINE,
                              (page->wanted_end + LINE - 1) / LINE * LINE, credit};
        buffer_append(recipe, &range, sizeof range);
    }
}

static const u8 *locate(u64 address, u32 size)
{
    u32 start = address % PAGE, end = start + size;
    u64 base = address - start;
    struct page *page = latest;
    if (!page || page->held.page != base) {
        if (page_count == MAX_PAGES)
            forget_pages();
        page = latest = page_at(base);
    }
    if (start < page->held.start || end > page->held.end) {
        if (!base || ++fetches > MAX_FETCHES)
            return NULL;
        if (arena_used + PAGE > sizeof arena) {
            forget_pages();
            page = latest = page_at(base);
        }
        struct iovec whole = {(void *)base, PAGE};
        if (memory_read(source, arena + arena_used, PAGE, &whole, 1) != PAGE)
            return NULL;
        page->data = arena + arena_used;
        page->held.start = 0;
        page->held.end = PAGE;
        arena_used += PAGE;
    }
    page->used = true;
    page->wanted_start = MIN(page->wanted_start, start);
    page->wanted_end = MAX(page->wanted_end, end);
    return page->data + (start - page->held.start);
}

static inline void copy(u64 address, u8 *into, size_t size)
{
    while (size) {
        size_t part = MIN(size, PAGE - address % PAGE);
        const u8 *from = torn ? NULL : locate(address, part);
        if (!from) {
            torn = true;
            memset(into, 0, size);
            return;
        }
        if (part == size) { /* apart, so that a copy of constant size is inlined */
            memcpy(into, from, size);
            return;
        }
        memcpy(into, from, part);
        address += part;
        into += part;
        size -= part;
    }
}

void read_bytes(u64 address, void *into, size_t size)
{
    copy(address, into, size);
}

u64 read_word(u64 address)
{
    u64 value;
    copy(last_word_at = address, (u8 *)&value, sizeof value);
    return value;
}

i32 read_int(u64 address)
{
    i32 value;
    copy(address, (u8 *)&value, sizeof value);
    return value;
}

u8 read_byte(u64 address)
{
    u8 value;
    copy(address, &value, sizeof value);
    return value;
}
