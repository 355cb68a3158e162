/* Reads an image's unwind entries, from .eh_frame through the sorted table of .eh_frame_hdr. */
#pragma once
#include "images.h"

/* One function's unwind entry, together with the common entry that it refers to. Addresses are link-time ones. */
struct function {
    u64 start, size;
    u64 code_alignment, data_alignment; /* the factors of its instructions' operands */
    u32 program, common_size, own_size; /* the two entries' instructions, side by side at this position in `programs` */
    bool is_signal_frame; /* it stands for the kernel's frame of a signal, so its caller made no call */
};

enum lookup { FOUND, NOT_COVERED, UNREADABLE };

/* Finds the entry that covers a link-time address. Each is read once: it stays in the image, and in `programs`. */
enum lookup tables_find(struct image *image, u64 bias, const struct memory *memory, struct buffer *programs,
                        u64 address, struct function *function);
