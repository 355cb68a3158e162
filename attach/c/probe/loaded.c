#include "loaded.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern ElfW(Dyn) _DYNAMIC[]; /* the probe's own */

struct search {
    const void *address;
    struct range found;
    u64 base;
    u32 flags;
};

static int look_in(struct dl_phdr_info *image, size_t size, void *context) {
    struct search *search = context;
    (void)size;
    for (const ElfW(Phdr) *each = image->dlpi_phdr; each < image->dlpi_phdr + image->dlpi_phnum; each++) {
        struct range range = {image->dlpi_addr + each->p_vaddr, image->dlpi_addr + each->p_vaddr + each->p_memsz};
        if (each->p_type == PT_LOAD && range_has(range, search->address)) {
            *search = (struct search){search->address, range, image->dlpi_addr, each->p_flags};
            return 1;
        }
    }
    return 0;
}

static struct search search_for(const void *address) {
    struct search search = {.address = address};
    dl_iterate_phdr(look_in, &search);
    return search;
}

struct range loaded_segment(const void *address) {
    return search_for(address).found;
}

struct range loaded_loader(void) {
    struct range range = loaded_segment(dlsym(RTLD_DEFAULT, "__tls_get_addr"));
    return range_has(range, dlsym(RTLD_NEXT, "getpid")) ? (struct range){0} : range;
}

/* glibc turns the addresses of the dynamic section into real ones, and musl does not. */
static void *own_table(long tag) {
    u64 base = search_for(_DYNAMIC).base;
    for (const ElfW(Dyn) *each = _DYNAMIC; each->d_tag != DT_NULL; each++)
        if (each->d_tag == tag)
            return (void *)(each->d_un.d_ptr + (each->d_un.d_ptr < base ? base : 0));
    return NULL;
}

/* Both loaders pass over a symbol that has no section and no value. */
void loaded_withdraw(const char *name) {
    ElfW(Sym) *symbols = own_table(DT_SYMTAB);
    const char *names = own_table(DT_STRTAB);
    const u32 *hash = own_table(DT_HASH); /* its second word is the number of symbols */
    for (ElfW(Sym) *each = symbols; hash && each < symbols + hash[1]; each++) {
        if (strcmp(names + each->st_name, name))
            continue;
        u32 flags = search_for(each).flags;
        int protection = PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
        u8 *page = (u8 *)((u64)each & -(u64)getpagesize());
        if (!mprotect(page, (u8 *)(each + 1) - page, protection | PROT_WRITE)) {
            each->st_value = each->st_shndx = SHN_UNDEF;
            mprotect(page, (u8 *)(each + 1) - page, protection);
        }
    }
}
