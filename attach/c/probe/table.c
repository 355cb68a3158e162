#include "table.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SMALLEST_CLASS 7 /* an entry's size is two to the power of its class */
#define CLASSES 32
#define GROWTH (64 << 10)
#define POPULATE_WRITE 23 /* MADV_POPULATE_WRITE, which older headers lack */

struct header *header;
u8 occupied[BUCKETS];

/* Addresses and content hashes have separate chains, because only addresses must show in `occupied`. */
static u32 by_address[BUCKETS], by_contents[BUCKETS / 16], free_lists[CLASSES];
static u64 stamps, mapped, populated, spent[KIND_END];

/* A file over the program's limit would kill it with SIGXFSZ, so the table makes do with less. */
int table_create(u64 *capacity, u64 least) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < ENTRIES_AT + least + GROWTH)
        return -1;
    *capacity = MIN(*capacity, (limit.rlim_cur - ENTRIES_AT) / PAGE * PAGE);
    int file = memfd_create("stillframe-heap", MFD_CLOEXEC);
    if (file >= 0 && ftruncate(file, ENTRIES_AT + *capacity)) {
        close(file);
        return -1;
    }
    return file;
}

int table_copy(void) {
    ssize_t head = MIN(COMMANDS_AT + header->commands_size, ENTRIES_AT), used = header->used;
    u64 capacity = header->capacity;
    int file = table_create(&capacity, used);
    if (file >= 0 &&
        (pwrite(file, header, head, 0) != head || pwrite(file, entry_at(ENTRIES_AT), used, ENTRIES_AT) != used ||
         pwrite(file, &capacity, sizeof capacity, offsetof(struct header, capacity)) < 0)) {
        close(file);
        return -1;
    }
    return file;
}

static void *map_at(void *place, u64 size, int flags, int file) {
    void *at = mmap(place, ENTRIES_AT + size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, file, 0);
    if (at != MAP_FAILED)
        madvise(at, ENTRIES_AT + size, MADV_DONTDUMP);
    return at;
}

/* A mapping of the whole capacity would count against RLIMIT_AS, and mlockall would make it resident. So the table
 * starts small, in the wide gap between the program's heap and its libraries, where it can grow without moving. */
bool table_map(int file, u64 capacity) {
    void *place = (void *)((u64)occupied / 4 * 3 & -(u64)ENTRIES_AT), *at = map_at(place, 0, 0, file);
    if (at != MAP_FAILED && at != place) {
        munmap(at, ENTRIES_AT);
        at = map_at(NULL, mapped = capacity + GROWTH, 0, file);
    }
    header = at == MAP_FAILED ? NULL : at;
    return header;
}

bool table_replace(int file) {
    populated = 0;
    return map_at(header, mapped, MAP_FIXED, file) != MAP_FAILED;
}

static void forget_events(void) {
    header->missed = header->peak_resident = header->resident = 0;
    memset((u8 *)header + HISTORY_AT, 0, COMMANDS_AT - HISTORY_AT);
}

void table_empty(void) {
    if (header->used) {
        memset(occupied, 0, sizeof occupied);
        memset(by_address, 0, sizeof by_address);
        memset(by_contents, 0, sizeof by_contents);
    }
    memset(free_lists, 0, sizeof free_lists);
    memset(spent, 0, sizeof spent);
    header->used = header->taken = header->unread = header->unrecorded = header->unrecorded_bytes = 0;
    header->mapped_size = 0;
    header->started = now();
    forget_events();
}

void table_start_over(void) {
    forget_events();
    header->taken = header->unrecorded; /* any rise shows that the child has done more than exec */
    for (u32 i = 0; i < BUCKETS / 16; i++)
        for (struct entry *entry = entry_at(by_contents[i]); entry; entry = entry_at(entry->next))
            if (entry->kind == TOTAL)
                entry->objects = entry->bytes = 0;
}

struct entry *entry_at(u32 offset) {
    return offset ? (struct entry *)((u8 *)header + offset) : NULL;
}

u32 entry_offset(const struct entry *entry) {
    return entry ? (u8 *)entry - (u8 *)header : 0;
}

/* Allocates pages ahead of use. Without overcommit, touching a page that the kernel cannot supply raises SIGBUS. */
static bool populate(u64 end) {
    u64 wanted = (end + GROWTH - 1) / GROWTH * GROWTH;
    if (wanted > mapped && syscall(SYS_mremap, header, ENTRIES_AT + mapped, ENTRIES_AT + wanted, 0L) < 0)
        return false;
    mapped = MAX(mapped, wanted);
    for (; populated < end; populated += GROWTH)
        if (madvise((u8 *)header + ENTRIES_AT + populated, MIN(GROWTH, header->capacity - populated), POPULATE_WRITE) &&
            errno != EINVAL)
            return false;
    return true;
}

struct entry *entry_new(enum entry_kind kind, u64 key, size_t length, u32 sixteenths) {
    u32 class = MAX(64 - __builtin_clzll(sizeof(struct entry) + length - 1), SMALLEST_CLASS), size = 1u << class;
    struct entry *entry = entry_at(free_lists[class]);
    if (spent[kind] + size > header->capacity / 16 * sixteenths)
        return NULL;
    if (entry) {
        free_lists[class] = entry->next;
    } else {
        if (header->used + size > header->capacity || !populate(header->used + size))
            return NULL;
        entry = entry_at(ENTRIES_AT + header->used);
        *entry = (struct entry){.size = size};
        __atomic_store_n(&header->used, header->used + size, __ATOMIC_RELEASE);
    }
    spent[kind] += size;
    *entry = (struct entry){.size = size, .kind = kind, .key = key, .length = length};
    return entry;
}

void entry_publish(struct entry *entry) {
    __atomic_store_n(&entry->stamp, ++stamps, __ATOMIC_RELEASE);
}

struct entry *entry_intern(enum entry_kind kind, u64 key, const void *contents, size_t length, u32 sixteenths) {
    struct entry *entry = entry_find(kind, key);
    if (!entry && (entry = entry_new(kind, key, length, sixteenths))) {
        memcpy(entry->contents, contents, length);
        entry_publish(entry);
        entry_link(entry);
    }
    return entry;
}

void entry_copy(struct entry *copy, const struct entry *block) {
    memcpy(&copy->key, &block->key, sizeof *block - offsetof(struct entry, key) + block->length);
}

void entry_free(struct entry *entry) {
    __atomic_store_n(&entry->stamp, 0, __ATOMIC_SEQ_CST);
    spent[entry->kind] -= entry->size;
    entry->next = free_lists[__builtin_ctz(entry->size)];
    free_lists[__builtin_ctz(entry->size)] = entry_offset(entry);
}

static u32 *chain_of(enum entry_kind kind, u64 key) {
    return kind == BLOCK ? &by_address[bucket_of(key)] : &by_contents[key % (BUCKETS / 16)];
}

static void mark_bucket(u64 address) {
    const struct entry *first = entry_at(by_address[bucket_of(address)]);
    occupied[bucket_of(address)] = !first ? 0 : first->next ? SEVERAL : tag_of(first->key);
}

void entry_link(struct entry *entry) {
    u32 *chain = chain_of(entry->kind, entry->key);
    entry->next = *chain;
    *chain = entry_offset(entry);
    if (entry->kind == BLOCK)
        mark_bucket(entry->key);
}

static u32 *link_to(enum entry_kind kind, u64 key) {
    u32 *link = chain_of(kind, key);
    for (struct entry *entry; (entry = entry_at(*link)) && (entry->key != key || entry->kind != kind);)
        link = &entry->next;
    return link;
}

struct entry *entry_find(enum entry_kind kind, u64 key) {
    return entry_at(*link_to(kind, key));
}

struct entry *entry_unlink_block(u64 address) {
    u32 *link = link_to(BLOCK, address);
    struct entry *entry = entry_at(*link);
    if (entry) {
        *link = entry->next;
        mark_bucket(address);
    }
    return entry;
}
