/* Counts a profiler's reads of its target. It is preloaded, and adds to three words in the file that READ_COUNTS names:
 * calls of process_vm_readv, their ranges, and their bytes. It links to no C library, as Austin's is musl. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static unsigned long *counts;

__attribute__((constructor)) static void map_counts(void)
{
    int file = open(getenv("READ_COUNTS"), O_RDWR);
    counts = mmap(NULL, 3 * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count, const struct iovec *remote,
                         unsigned long remote_count, unsigned long flags)
{
    long size = syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
    __atomic_fetch_add(&counts[0], 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&counts[1], remote_count, __ATOMIC_RELAXED);
    __atomic_fetch_add(&counts[2], size > 0 ? size : 0, __ATOMIC_RELAXED);
    return size;
}
