#include <unistd.h>

#include "snapshot.h"

size_t memory_read(const struct memory *memory, void *into, size_t size,
                   const struct iovec *ranges, size_t count)
{
    if (memory->file < 0) {
        struct iovec local = {into, size};
        ssize_t got = process_vm_readv(memory->pid, &local, 1, ranges, count, 0);
        return MAX(got, 0);
    }
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        ssize_t got = pread(memory->file, (u8 *)into + done, ranges[i].iov_len, (off_t)ranges[i].iov_base);
        if (got != (ssize_t)ranges[i].iov_len)
            break;
        done += got;
    }
    return done;
}
