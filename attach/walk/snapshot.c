#include "snapshot.h"

#include <string.h>

#define PAGE 4096u
#define LINE 64u
#define MAX_PAGES 2048
#define MAX_RANGES 1024 /* the kernel's limit for one vectored read */
#define MAX_FETCHES 40000
#define UNUSED UINT32_MAX
#define FEW_SLOTS 256
#define BEFORE 64u /* a first miss fetches this much around it, which holds most objects and their headers */
#define AFTER 320u
#define WORTH_JOINING 1024 /* unneeded bytes that cost less than another range */

/* Offsets into a page. */
struct span {
    uint16_t start, end;
};
#define NOTHING ((struct span){PAGE, 0})

/* A page that recent snapshots have used. */
struct entry {
    u64 page;
    struct span needed;
    u8 uses;  /* a bit for each of the last snapshots, the latest lowest */
    u8 slack; /* how many in a row have used less than half of `needed` */
    bool is_fetched; /* when the next one opens */
};

struct page {
    struct entry entry;
    struct span held, used, expected;
    u32 data; /* where the bytes from held.start on are in the arena */
    u32 turn; /* how many pages had been used before it first was */
};

const struct layout *layout;
bool torn;
u64 last_word_at;

static const struct memory *source;
static struct page *latest;
static u32 page_count, fetches, arena_used, expected_count, slot_count, turns;
static bool is_first; /* there was no recipe */
static uint16_t slots[2 * MAX_PAGES], expected[MAX_RANGES]; /* places in `pages`; in `slots` they count from 1 */
static struct page pages[MAX_PAGES];
static u8 arena[MAX_PAGES * PAGE];

static struct span join(struct span a, struct span b)
{
    return (struct span){MIN(a.start, b.start), MAX(a.end, b.end)};
}

static bool covers(struct span outer, u32 start, u32 end)
{
    return start >= outer.start && end <= outer.end;
}

/* Each tick finds our caches cold, so the index is kept to a few lines for as long as that will do. */
static void clear_index(u32 size)
{
    memset(slots, 0, (slot_count = size) * sizeof *slots);
}

static void forget_pages(void)
{
    arena_used = page_count = expected_count = turns = 0;
    latest = NULL;
    clear_index(FEW_SLOTS);
}

static uint16_t *slot_of(u64 address)
{
    for (u32 at = (address / PAGE * 0x9e3779b97f4a7c15) >> 40;; at++) {
        uint16_t *slot = &slots[at & (slot_count - 1)];
        if (!*slot || pages[*slot - 1].entry.page == address)
            return slot;
    }
}

static struct page *page_at(u64 address)
{
    uint16_t *slot = slot_of(address);
    if (*slot)
        return &pages[*slot - 1];
    pages[page_count] = (struct page){{address, NOTHING, 0, 0, false}, NOTHING, NOTHING, NOTHING, 0, UNUSED};
    *slot = ++page_count;
    if (2 * page_count > slot_count) {
        clear_index(2 * MAX_PAGES);
        for (u32 i = 0; i < page_count; i++)
            *slot_of(pages[i].entry.page) = i + 1;
    }
    return &pages[page_count - 1];
}

/* Returns how many of them are dealt with: those up to the first that is no longer mapped. */
static u32 fetch_some(const uint16_t *wanted, u32 count)
{
    static struct iovec vector[MAX_RANGES];
    u32 joined = 0, size = 0, taken = 0;
    u64 end = 0;
    for (u32 i = 0; i < count; i++) {
        struct page *page = &pages[wanted[i]];
        u64 start = page->entry.page + page->expected.start, length = page->expected.end - page->expected.start;
        if (joined && start >= end && start - end <= WORTH_JOINING) {
            vector[joined - 1].iov_len += start - end + length;
            size += start - end;
        } else {
            vector[joined++] = (struct iovec){(void *)start, length};
        }
        page->data = arena_used + size;
        page->held = NOTHING;
        size += length;
        end = start + length;
    }
    arena_used += memory_read(source, arena + arena_used, size, vector, joined);
    while (taken < count) {
        struct page *page = &pages[wanted[taken++]];
        struct span span = page->expected;
        page->expected = NOTHING;
        if (page->data + span.end - span.start > arena_used)
            break;
        page->held = span;
    }
    return taken;
}

void snapshot_fetch_expected(void)
{
    for (u32 done = 0; done < expected_count;)
        done += fetch_some(expected + done, expected_count - done);
    expected_count = 0;
}

static bool has_room(void)
{
    return page_count < MAX_PAGES && arena_used + (expected_count + 2) * PAGE <= sizeof arena;
}

static void expect(struct page *page, struct span span)
{
    if (expected_count == MAX_RANGES)
        snapshot_fetch_expected();
    if (page->expected.start >= page->expected.end)
        expected[expected_count++] = page - pages;
    page->expected = join(page->expected, join(page->held, span));
}

void snapshot_expect(u64 address, u64 size)
{
    for (u64 part; size && address >= PAGE && has_room(); address += part, size -= part) {
        u32 start = address % PAGE;
        struct page *page = page_at(address - start);
        part = MIN(size, PAGE - start);
        if (!covers(page->held, start, start + part))
            expect(page, (struct span){start, start + part});
    }
}

void snapshot_open(const struct memory *memory, const struct layout *of, const struct buffer *recipe)
{
    source = memory;
    layout = of;
    torn = false;
    fetches = 0;
    forget_pages();
    is_first = !recipe || !recipe->size;
    for (u32 i = 0; !is_first && i < recipe->size / sizeof(struct entry) && has_room(); i++) {
        const struct entry *entry = (const struct entry *)recipe->data + i;
        struct page *page = page_at(entry->page);
        page->entry = *entry;
        if (entry->is_fetched)
            expect(page, entry->needed);
    }
    snapshot_fetch_expected();
}

/* The span only grows, or a frame more would miss it, until it has long been far too wide. */
static struct entry updated(const struct page *page)
{
    struct entry entry = page->entry;
    struct span used = {page->used.start / LINE * LINE, (page->used.end + LINE - 1) / LINE * LINE};
    bool is_used = used.start < used.end;
    entry.uses = is_first && is_used ? UINT8_MAX : entry.uses << 1 | is_used;
    if (is_used) {
        entry.slack = 2 * (used.end - used.start) < entry.needed.end - entry.needed.start ? entry.slack + 1 : 0;
        entry.needed = entry.slack % 32 == 31 ? used : join(entry.needed, used);
    }
    return entry;
}

/* A miss costs only twice as much as a page that is fetched in vain. */
static bool is_likely(u8 uses)
{
    return __builtin_popcount(uses & 15) >= 3;
}

void snapshot_save_recipe(struct buffer *recipe, enum motion motion)
{
    static u64 keys[MAX_PAGES];
    recipe->size = 0;
    struct entry *entries = buffer_extend(recipe, page_count * sizeof *entries);
    u32 count = 0;
    for (u32 i = 0; i < page_count; i++) {
        struct entry entry = updated(&pages[i]);
        if (!(motion == MOVING ? entry.uses : entry.uses & 7))
            continue;
        entry.is_fetched = motion == MOVING || is_likely(entry.uses);
        u64 key = motion == MOVING ? pages[i].turn : entry.page;
        u32 at = count++;
        for (; at && keys[at - 1] > key; at--) {
            entries[at] = entries[at - 1];
            keys[at] = keys[at - 1];
        }
        entries[at] = entry;
        keys[at] = key;
    }
    recipe->size = count * sizeof *entries;
}

static bool fetch_missing(u64 base, u32 start, u32 end)
{
    if (!base || ++fetches > MAX_FETCHES)
        return false;
    if (!has_room())
        forget_pages();
    struct page *page = latest = page_at(base);
    bool is_second = page->held.start < page->held.end;
    struct span around = {start - MIN(start, BEFORE), MIN(MAX(end, start + AFTER), PAGE)};
    expect(page, is_second ? (struct span){0, PAGE} : covers(page->entry.needed, start, end) ? join(around, page->entry.needed) : around);
    snapshot_fetch_expected();
    return covers(page->held, start, end);
}

/* `size` bytes that lie in one page. */
static const u8 *locate(u64 address, u32 size)
{
    u32 start = address % PAGE, end = start + size;
    u64 base = address - start;
    if (!latest || latest->entry.page != base) {
        uint16_t place = *slot_of(base);
        latest = place ? &pages[place - 1] : NULL;
    }
    if (torn || !((latest && covers(latest->held, start, end)) || fetch_missing(base, start, end))) {
        torn = true;
        return NULL;
    }
    if (latest->turn == UNUSED)
        latest->turn = turns++;
    latest->used = join(latest->used, (struct span){start, end});
    return arena + latest->data + (start - latest->held.start);
}

void read_bytes(u64 address, void *into, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, PAGE - (address + done) % PAGE);
        const u8 *from = locate(address + done, part);
        if (!from) {
            memset(into, 0, size);
            return;
        }
        memcpy((u8 *)into + done, from, part);
    }
}

const u8 *read_struct(u64 address, u32 size)
{
    static u8 parts[PAGE];
    if (address % PAGE + size <= PAGE)
        return locate(address, size);
    torn |= size > sizeof parts;
    if (!torn)
        read_bytes(address, parts, size);
    return torn ? NULL : parts;
}

/* Apart from read_bytes, so that a copy of constant size is one instruction. */
static inline void read_field(u64 address, void *into, size_t size)
{
    const u8 *from = address % PAGE + size <= PAGE ? locate(address, size) : NULL;
    if (from)
        memcpy(into, from, size);
    else
        read_bytes(address, into, size);
}

u64 read_word(u64 address)
{
    u64 value;
    read_field(last_word_at = address, &value, sizeof value);
    return value;
}

i32 read_int(u64 address)
{
    i32 value;
    read_field(address, &value, sizeof value);
    return value;
}

u8 read_byte(u64 address)
{
    u8 value;
    read_field(address, &value, sizeof value);
    return value;
}
