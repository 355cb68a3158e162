/* Basics that C lacks: growable buffers, a hash table, clocks and random numbers. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "wire.h"

#define PAGE 4096u
#define MICROSECOND 1000ull
#define MILLISECOND 1000000ull
#define SECOND 1000000000ull
#define MIN(a, b) \
    ({ \
        typeof((a) + (b)) min_a = (a), min_b = (b); \
        min_a < min_b ? min_a : min_b; \
    })
#define MAX(a, b) \
    ({ \
        typeof((a) + (b)) max_a = (a), max_b = (b); \
        max_a > max_b ? max_a : max_b; \
    })

/* By default this aborts, and the kernel then resumes the target. The heap probe overrides it to stop sampling. */
_Noreturn void out_of_memory(void);
/* These two are realloc and free. The heap probe overrides them too, as it runs inside those functions. */
void *resize(void *block, size_t size);
void release(void *block);
void *zeroed(size_t size);

struct buffer {
    u8 *data;
    size_t size, capacity;
};
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
bool buffer_equal(const struct buffer *a, const struct buffer *b);

/* A hash table that maps a pair of words to a nonzero number. */
struct table {
    struct slot *slots;
    u32 count, capacity;
};
u32 *table_entry(struct table *table, u64 a, u64 b); /* a new pair's number is 0, and the caller must set it */
u32 *table_find(const struct table *table, u64 a, u64 b); /* NULL if the pair is not in the table */
void table_clear(struct table *table);

u64 hash_bytes(const u8 *data, size_t size);
u64 mix(u64 a, u64 b); /* hashes two words */
u64 read_clock(clockid_t clock); /* in nanoseconds; 0 on failure, as for the clock of a process that is gone */
u64 now(void); /* monotonic nanoseconds */

/* Keeps optional work to one part in `share` of the time. Up to `credit` of time without such work counts for it. */
struct allowance {
    u64 share, credit, paid_until;
};
bool allowance_has_room(const struct allowance *allowance, u64 time);
void allowance_charge(struct allowance *allowance, u64 start); /* call it after work that began at `start` */

/* `state` is the caller's random generator, and may start at 0. */
u64 random_below(u64 *state, u64 limit);
/* Poisson sampling by weight, such as bytes: draws the number of units up to and including the next sampled one. */
u64 poisson_gap(u64 *state, double mean);
/* The probability that an item of this weight contains a sampled unit. */
double poisson_chance(double weight, double mean);
