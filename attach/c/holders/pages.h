/* The target's memory, through a cache of pages. The target runs meanwhile, so a page is trusted only briefly. */
#pragma once
#include <string.h>

#include "walk/base.h"

#define CACHED_PAGES 8192u

typedef bool fetcher(u64 address, void *into, u64 size);
typedef void surveyor(void);

struct range {
    u64 start, end;
};

struct pages {
    i32 tid; /* of a thread to read through directly; or 0, and then `fetch` does all the reading */
    fetcher *fetch;
    surveyor *survey; /* calls pages_map with the mappings as they are now, unless it has just done so */
    struct buffer ranges; /* struct range, in order: the writable memory, as of the last survey */
    u64 writable; /* the sum of their sizes */
    u64 fetches; /* numbers the copies */
    u64 expired, distrusted; /* a copy whose number is at most one of these is fetched again */
    bool has_failed; /* stays set until the caller clears it */
    struct copy {
        u64 page, number;
    } copies[CACHED_PAGES];
    u8 *data;
};

bool pages_bypass(struct pages *pages, u64 address, void *into, u64 size); /* reads past the cache */
bool pages_read(struct pages *pages, u64 address, void *into, u64 size);
/* Fetches these pages in one read, unless they are cached. `first` is the number of a page. */
void pages_expect(struct pages *pages, u64 first, u64 count);
void pages_map(struct pages *pages, const struct range *ranges, u64 count);
bool pages_are_writable(const struct pages *pages, u64 address, u64 size);
bool pages_are_mapped(struct pages *pages, u64 address, u64 size); /* the same, after a new survey */

static inline const u8 *pages_cached(const struct pages *pages, u64 address) {
    const struct copy *copy = &pages->copies[address / PAGE % CACHED_PAGES];
    bool is_valid = copy->page == address / PAGE && copy->number > pages->expired && copy->number > pages->distrusted;
    return is_valid ? pages->data + address % (CACHED_PAGES * PAGE) : NULL;
}

/* An unsigned number of `size` bytes. A failed read gives 0. */
static inline u64 number_at(struct pages *pages, u64 address, u64 size) {
    u64 number = 0;
    const u8 *cached = pages_cached(pages, address);
    if (cached && address % PAGE <= PAGE - size)
        memcpy(&number, cached, size);
    else if (!pages_read(pages, address, &number, size))
        return 0;
    return number;
}

static inline u64 word_at(struct pages *pages, u64 address) {
    return number_at(pages, address, 8);
}
