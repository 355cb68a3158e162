#include "pages.h"

#include <errno.h>
#include <sys/uio.h>

static bool copy_in(struct pages *pages, u64 address, void *into, u64 size) {
    if (address < PAGE || address >> 48)
        return false;
    if (pages->tid) {
        struct iovec local = {into, size}, remote = {(void *)address, size};
        ssize_t got = process_vm_readv(pages->tid, &local, 1, &remote, 1, 0);
        if (got >= 0 || errno == EFAULT)
            return (u64)got == size;
        pages->tid = 0; /* Python can find another thread, or say what has become of the process */
    }
    return pages->fetch(address, into, size);
}

bool pages_bypass(struct pages *pages, u64 address, void *into, u64 size) {
    bool is_read = copy_in(pages, address, into, size);
    pages->has_failed |= !is_read;
    return is_read;
}

void pages_expect(struct pages *pages, u64 first, u64 count) {
    for (; count && pages_cached(pages, first * PAGE); count--)
        first++;
    u64 slot = first % CACHED_PAGES;
    count = MIN(count, CACHED_PAGES - slot);
    u64 number = count && copy_in(pages, first * PAGE, pages->data + slot * PAGE, count * PAGE) ? ++pages->fetches : 0;
    for (u64 i = 0; i < count; i++)
        pages->copies[slot + i] = (struct copy){first + i, number};
}

bool pages_read(struct pages *pages, u64 address, void *into, u64 size) {
    for (u64 done = 0, part; done < size; done += part) {
        pages_expect(pages, (address + done) / PAGE, 1);
        const u8 *cached = pages_cached(pages, address + done);
        if (!cached) {
            pages->has_failed = true;
            return false;
        }
        part = MIN(size - done, PAGE - (address + done) % PAGE);
        memcpy((u8 *)into + done, cached, part);
    }
    return true;
}

bool pages_are_writable(const struct pages *pages, u64 address, u64 size) {
    const struct range *ranges = (const struct range *)pages->ranges.data;
    size_t count = pages->ranges.size / sizeof *ranges, low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && ranges[low].start <= address && size <= ranges[low].end - address;
}

bool pages_are_mapped(struct pages *pages, u64 address, u64 size) {
    pages->survey();
    return pages_are_writable(pages, address, size);
}

void pages_map(struct pages *pages, const struct range *ranges, u64 count) {
    pages->ranges.size = pages->writable = 0;
    buffer_append(&pages->ranges, ranges, count * sizeof *ranges);
    for (u64 i = 0; i < count; i++)
        pages->writable += ranges[i].end - ranges[i].start;
}
