/* Wraps CPython's three allocators, to count the bytes that are allocated and to see sampled blocks freed. */
#pragma once
#include <stddef.h>

/* PyMemAllocatorEx, which is the same in every version. */
struct allocator {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};
typedef void allocator_access(int domain, struct allocator *);

void hooks_install(allocator_access *get, allocator_access *set);
