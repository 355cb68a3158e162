/* Finds the ELF image that has an address of a process's machine code. Everything is read from memory, so it works on a
 * deleted file and in another mount namespace. An image is known once, however many processes have loaded it. */
#pragma once
#include "walk/walker.h"

#define MAX_IMAGES 4096
#define MAX_CODE_RANGES 65536
#define MAX_CHECKED_RANGES 32
#define COMPARED_BYTES 1024 /* these have the sizes of an image's segments, and mostly its build id */

struct extent {
    u64 start, end;
};

struct image {
    u8 head[PAGE]; /* its first bytes, which identify it */
    char *path;
    u64 inode;
    struct extent first_seen; /* the mapping of its start, in the process in which it was first found */
    u64 table_at; /* the link-time address of .eh_frame_hdr, or 0 */
    bool starts_stacks; /* it is greenlet's, outside whose frames lie the remains of other greenlets' stacks */
    struct buffer functions; /* those of its unwind entries that have been read: see tables.h */
};

struct images {
    struct image **items; /* an image's number is its index plus one */
    u32 count;
    u32 epoch; /* changes when the numbers are given up */
    /* Scratch. It is not on the C stack, because the heap probe runs on the program's, which may be small. */
    struct image examined;
    u8 heads[MAX_CHECKED_RANGES][COMPARED_BYTES];
};

/* An executable mapping. */
struct code_range {
    u64 start, end, offset, inode;
    struct extent header; /* the mapping of its file's start; zero if it has no file */
    u32 path; /* the position of that file's name in the space's `paths` */
    u32 image, epoch; /* the image's number, once it has been looked for; 0 if it has none */
    bool is_examined;
    u64 bias; /* added to the image's link-time addresses */
};

/* A process's executable mappings. */
struct space {
    struct buffer ranges, paths;
    u32 paths_in_use; /* how many bytes of `paths` the ranges refer to */
    struct extent header; /* while they are being listed: the latest mapping of a file's start, */
    u32 header_path; /* and the position of its name */
};

void space_clear(struct space *space);
void space_free(struct space *space);
/* Call this with each of the process's mappings, in order of address. */
void space_add(struct space *space, u64 start, u64 end, u64 offset, bool is_executable, u64 inode, const char *path);
/* Returns NULL if no executable mapping has the address. */
struct code_range *space_find(struct space *space, struct images *images, const struct memory *memory, u64 address);
/* Whether these ranges still hold their images. A library may be unloaded, and another take its address. */
bool images_are_in_place(struct images *images, const struct memory *memory, const struct code_range *const *ranges,
                         u32 count);
void images_forget(struct images *images);

bool memory_fetch(const struct memory *memory, u64 address, void *into, size_t size);
