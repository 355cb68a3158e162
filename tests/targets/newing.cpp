// Allocates with `new`. With OWN_NEW, it has operators of its own, which count their calls.
#include <cstdlib>
#include <new>

static long own_calls;
void *volatile last;

#ifdef OWN_NEW
void *operator new[](size_t size) {
    own_calls++;
    return malloc(size);
}
#endif

struct Plain {
    char bytes[5000];
};
struct alignas(256) Aligned {
    char bytes[5120];
};

// Keeps `count` blocks of about 5,000 bytes from each of four operators, and frees as many.
extern "C" long keep_new(long count) {
    for (long i = 0; i < 2 * count; i++) {
        Plain *one = (Plain *)(last = new Plain), *quiet = (Plain *)(last = new (std::nothrow) Plain);
        char *many = (char *)(last = new char[5000]);
        Aligned *aligned = (Aligned *)(last = new Aligned);
        if (i % 2)
            delete one, delete quiet, delete[] many, delete aligned;
    }
    return own_calls;
}

extern "C" long is_refused(long size) {
    try {
        last = operator new(size);
    } catch (std::bad_alloc &) {
        return 1;
    }
    return 0;
}
