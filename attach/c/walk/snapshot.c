#include "snapshot.h"

#include <string.h>

#define CACHE_LINE 64u
#define MAX_FETCHES 40000
#define UNUSED UINT32_MAX
#define FEW_SLOTS 256
#define BEFORE 64u /* a page's first miss fetches this much around the address: enough for most objects */
#define AFTER 320u
#define WORTH_JOINING 1024 /* reading a gap of this many bytes costs less than starting another range */

#define NOTHING ((struct span){PAGE, 0})

static struct span join(struct span a, struct span b) {
    return (struct span){MIN(a.start, b.start), MAX(a.end, b.end)};
}

static bool covers(struct span outer, u32 start, u32 end) {
    return start >= outer.start && end <= outer.end;
}

/* Each tick finds the CPU's caches cold, so the index of pages stays small until it fills up. */
static void clear_index(struct walker *w, u32 size) {
    memset(w->slots, 0, (w->slot_count = size) * sizeof *w->slots);
}

static void forget_pages(struct walker *w) {
    w->arena_used = w->page_count = w->expected_count = w->pages_used = 0;
    w->latest_page = NULL;
    clear_index(w, FEW_SLOTS);
}

static uint16_t *slot_of(struct walker *w, u64 address) {
    for (u32 at = (address / PAGE * 0x9e3779b97f4a7c15) >> 40;; at++) {
        uint16_t *slot = &w->slots[at & (w->slot_count - 1)];
        if (!*slot || w->pages[*slot - 1].entry.page == address)
            return slot;
    }
}

static struct page *page_at(struct walker *w, u64 address) {
    uint16_t *slot = slot_of(w, address);
    if (*slot)
        return &w->pages[*slot - 1];
    w->pages[w->page_count] = (struct page){{address, NOTHING, 0, 0, false}, NOTHING, NOTHING, NOTHING, 0, UNUSED};
    *slot = ++w->page_count;
    if (2 * w->page_count > w->slot_count) {
        clear_index(w, 2 * MAX_PAGES);
        for (u32 i = 0; i < w->page_count; i++)
            *slot_of(w, w->pages[i].entry.page) = i + 1;
    }
    return &w->pages[w->page_count - 1];
}

/* Fetches pages in one read. Returns how many are dealt with: all up to and including the first that is unmapped. */
static u32 fetch_some(struct walker *w, const uint16_t *wanted, u32 count) {
    u32 joined = 0, size = 0, taken = 0;
    u64 end = 0;
    for (u32 i = 0; i < count; i++) {
        struct page *page = &w->pages[wanted[i]];
        u64 start = page->entry.page + page->expected.start, length = page->expected.end - page->expected.start;
        if (joined && start >= end && start - end <= WORTH_JOINING) {
            w->ranges[joined - 1].iov_len += start - end + length;
            size += start - end;
        } else {
            w->ranges[joined++] = (struct iovec){(void *)start, length};
        }
        page->data = w->arena_used + size;
        page->fetched = NOTHING;
        size += length;
        end = start + length;
    }
    w->arena_used += w->source->read(w->source, w->arena + w->arena_used, size, w->ranges, joined);
    while (taken < count) {
        struct page *page = &w->pages[wanted[taken++]];
        struct span span = page->expected;
        page->expected = NOTHING;
        if (page->data + span.end - span.start > w->arena_used)
            break;
        page->fetched = span;
    }
    return taken;
}

void snapshot_fetch_expected(struct walker *w) {
    for (u32 done = 0; done < w->expected_count;)
        done += fetch_some(w, w->expected + done, w->expected_count - done);
    w->expected_count = 0;
}

static bool has_room(struct walker *w) {
    return w->page_count < MAX_PAGES && w->arena_used + (w->expected_count + 2) * PAGE <= sizeof w->arena;
}

static void expect(struct walker *w, struct page *page, struct span span) {
    if (w->expected_count == MAX_RANGES)
        snapshot_fetch_expected(w);
    if (page->expected.start >= page->expected.end)
        w->expected[w->expected_count++] = page - w->pages;
    page->expected = join(page->expected, join(page->fetched, span));
}

void snapshot_expect(struct walker *w, u64 address, u64 size) {
    for (u64 part; size && address >= PAGE && has_room(w); address += part, size -= part) {
        u32 start = address % PAGE;
        struct page *page = page_at(w, address - start);
        part = MIN(size, PAGE - start);
        if (!covers(page->fetched, start, start + part))
            expect(w, page, (struct span){start, start + part});
    }
}

void snapshot_open(struct walker *w, const struct memory *memory, const struct layout *of,
                   const struct buffer *prefetch) {
    w->source = memory;
    w->layout = of;
    w->torn = false;
    w->fetches = 0;
    forget_pages(w);
    w->had_no_prefetch = !prefetch || !prefetch->size;
    for (u32 i = 0; !w->had_no_prefetch && i < prefetch->size / sizeof(struct prefetch) && has_room(w); i++) {
        const struct prefetch *entry = (const struct prefetch *)prefetch->data + i;
        struct page *page = page_at(w, entry->page);
        page->entry = *entry;
        if (entry->is_prefetched)
            expect(w, page, entry->needed);
    }
    snapshot_fetch_expected(w);
}

/* `needed` grows, so that a slightly deeper stack does not miss. It shrinks only after 31 uses of under half of it. */
static struct prefetch updated(struct walker *w, const struct page *page) {
    struct prefetch entry = page->entry;
    struct span used = {page->used.start / CACHE_LINE * CACHE_LINE,
                        (page->used.end + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE};
    bool is_used = used.start < used.end;
    entry.uses = w->had_no_prefetch && is_used ? UINT8_MAX : entry.uses << 1 | is_used;
    if (is_used) {
        entry.narrow_uses =
            2 * (used.end - used.start) < entry.needed.end - entry.needed.start ? entry.narrow_uses + 1 : 0;
        entry.needed = entry.narrow_uses % 32 == 31 ? used : join(entry.needed, used);
    }
    return entry;
}

/* A miss costs only twice as much as a page fetched in vain, so a page needs three uses in the last four snapshots. */
static bool is_likely(u8 uses) {
    return __builtin_popcount(uses & 15) >= 3;
}

void snapshot_save_prefetch(struct walker *w, struct buffer *prefetch, enum motion motion) {
    prefetch->size = 0;
    struct prefetch *entries = buffer_extend(prefetch, w->page_count * sizeof *entries);
    u32 count = 0;
    for (u32 i = 0; i < w->page_count; i++) {
        struct prefetch entry = updated(w, &w->pages[i]);
        if (!(motion == MOVING ? entry.uses : entry.uses & 7))
            continue;
        entry.is_prefetched = motion == MOVING || is_likely(entry.uses);
        u64 key = motion == MOVING ? w->pages[i].use_order : entry.page;
        u32 at = count++;
        for (; at && w->sort_keys[at - 1] > key; at--) {
            entries[at] = entries[at - 1];
            w->sort_keys[at] = w->sort_keys[at - 1];
        }
        entries[at] = entry;
        w->sort_keys[at] = key;
    }
    prefetch->size = count * sizeof *entries;
}

static bool fetch_missing(struct walker *w, u64 base, u32 start, u32 end) {
    if (!base || ++w->fetches > MAX_FETCHES)
        return false;
    if (!has_room(w))
        forget_pages(w);
    struct page *page = w->latest_page = page_at(w, base);
    bool is_second = page->fetched.start < page->fetched.end;
    struct span around = {start - MIN(start, BEFORE), MIN(MAX(end, start + AFTER), PAGE)};
    expect(w, page,
           is_second                                ? (struct span){0, PAGE}
           : covers(page->entry.needed, start, end) ? join(around, page->entry.needed)
                                                    : around);
    snapshot_fetch_expected(w);
    return covers(page->fetched, start, end);
}

/* Returns our copy of `size` bytes that lie in one page, fetching them if necessary. NULL if the walker is torn. */
static const u8 *locate(struct walker *w, u64 address, u32 size) {
    u32 start = address % PAGE, end = start + size;
    u64 base = address - start;
    if (!w->latest_page || w->latest_page->entry.page != base) {
        uint16_t number = *slot_of(w, base);
        w->latest_page = number ? &w->pages[number - 1] : NULL;
    }
    if (w->torn ||
        !((w->latest_page && covers(w->latest_page->fetched, start, end)) || fetch_missing(w, base, start, end))) {
        w->torn = true;
        return NULL;
    }
    if (w->latest_page->use_order == UNUSED)
        w->latest_page->use_order = w->pages_used++;
    w->latest_page->used = join(w->latest_page->used, (struct span){start, end});
    return w->arena + w->latest_page->data + (start - w->latest_page->fetched.start);
}

void read_bytes(struct walker *w, u64 address, void *into, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, PAGE - (address + done) % PAGE);
        const u8 *from = locate(w, address + done, part);
        if (!from) {
            memset(into, 0, size);
            return;
        }
        memcpy((u8 *)into + done, from, part);
    }
}

const u8 *read_struct(struct walker *w, u64 address, u32 size) {
    if (address % PAGE + size <= PAGE)
        return locate(w, address, size);
    w->torn |= size > sizeof w->joined_struct;
    if (!w->torn)
        read_bytes(w, address, w->joined_struct, size);
    return w->torn ? NULL : w->joined_struct;
}

/* This is separate from read_bytes so that a copy of constant size compiles to one instruction. */
static inline void read_field(struct walker *w, u64 address, void *into, size_t size) {
    const u8 *from = address % PAGE + size <= PAGE ? locate(w, address, size) : NULL;
    if (from)
        memcpy(into, from, size);
    else
        read_bytes(w, address, into, size);
}

u64 read_word(struct walker *w, u64 address) {
    u64 value;
    read_field(w, w->last_word_at = address, &value, sizeof value);
    return value;
}

i32 read_int(struct walker *w, u64 address) {
    i32 value;
    read_field(w, address, &value, sizeof value);
    return value;
}

u8 read_byte(struct walker *w, u64 address) {
    u8 value;
    read_field(w, address, &value, sizeof value);
    return value;
}
