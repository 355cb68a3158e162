#include "resident.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lines.h"

#define PAGES_AT_ONCE 4096 /* the kernel answers for no more than this under one lock */
#define LOW_BITS 0x0101010101010101

static u64 inherited_peak;

bool resident_is_told(void) {
    long page = syscall(SYS_mmap, NULL, (size_t)PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    u8 is_resident = 1;
    mincore((void *)page, PAGE, &is_resident);
    syscall(SYS_munmap, page, (size_t)PAGE);
    return !(is_resident & 1);
}

u64 resident_in(u64 start, u64 end) {
    static u64 answers[PAGES_AT_ONCE / sizeof(u64)];
    u64 page_size = getpagesize(), resident = 0;
    for (u64 pages; start < end; start += pages * page_size) {
        pages = MIN((end - start + page_size - 1) / page_size, PAGES_AT_ONCE);
        u64 words = (pages + 7) / 8;
        answers[words - 1] = 0;
        if (mincore((void *)start, pages * page_size, (u8 *)answers)) /* it has been unmapped without the hooks */
            continue;
        for (u64 i = 0; i < words; i++)
            resident += (answers[i] & LOW_BITS) * LOW_BITS >> 56;
    }
    return resident * page_size;
}

/* The faults of all threads are needed only for mappings, and take longer to add up. */
static struct usage ask(void) {
    struct rusage usage = {0};
    getrusage(header->mapped_size ? RUSAGE_SELF : RUSAGE_THREAD, &usage);
    return (struct usage){usage.ru_maxrss * 1024ull, usage.ru_minflt * (u64)getpagesize()};
}

/* The kernel's highest size lasts through an exec, so it is this program's only once it has risen. */
struct usage resident_usage(void) {
    struct usage usage = ask();
    if (usage.highest > inherited_peak)
        header->peak_resident = usage.highest;
    return usage;
}

void resident_start_over(void) {
    inherited_peak = ask().highest;
}

static void read_status(char *line) {
    u64 *field = !strncmp(line, "VmHWM:", 6)     ? &header->peak_resident
                 : !strncmp(line, "VmRSS:", 6)   ? &header->resident
                 : !strncmp(line, "RssFile:", 8) ? &header->resident_files
                                                 : NULL;
    if (field && (!header->is_final || field == &header->peak_resident))
        *field = 1024 * strtoull(strchr(line, ':') + 1, NULL, 10);
}

void resident_note_end(void) {
    lines_of("/proc/self/status", read_status);
}
