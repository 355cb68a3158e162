/* What C lacks: growable buffers, a hash table, clocks and random numbers. */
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

/* The default aborts, upon which the kernel resumes the target. The probe has its own, which stops sampling. */
_Noreturn void out_of_memory(void);
void *resize(void *block, size_t size);
void *zeroed(size_t size);

struct buffer {
    u8 *data;
    size_t size, capacity;
};
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
bool buffer_equal(const struct buffer *a, const struct buffer *b);

/* Maps a pair of words to a number that is not 0. */
struct table {
    struct slot *slots;
    u32 count, capacity;
};
/* The pair's number, 0 if it is new: the caller then stores one. */
u32 *table_entry(struct table *table, u64 a, u64 b);
/* The pair's number, or NULL. */
u32 *table_find(const struct table *table, u64 a, u64 b);
void table_clear(struct table *table);

u64 hash_bytes(const u8 *data, size_t size);
u64 mix(u64 a, u64 b);
/* In nanoseconds; 0 if it cannot be read, as that of a process which is gone. */
u64 read_clock(clockid_t clock);
u64 now(void);

/* `state` is the caller's generator, and may start at 0. */
u64 random_below(u64 *state, u64 limit);
/* For a Poisson process over a weight, such as bytes: the whole units up to and including the next sampled one. */
u64 poisson_gap(u64 *state, double mean);
/* How likely it is that something of this weight contains a sampled unit. */
double poisson_chance(double weight, double mean);
