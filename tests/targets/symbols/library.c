/* Functions of each kind that a symbol table can have. With SWAPPED, two of the same size change places. */

#ifdef SWAPPED
static int other(int x) {
    return x + 2;
}
static int private(int x) {
    return x + 1;
}
#else
static int private(int x) {
    return x + 1;
}
static int other(int x) {
    return x + 2;
}
#endif

int __lib_allocate(int x) {
    return private(x) + other(x);
}
int allocate(int) __attribute__((weak, alias("__lib_allocate")));
int allocate64(int) __attribute__((alias("__lib_allocate")));
static int get(int) __attribute__((used, alias("__lib_allocate")));

__asm__(".text\n"
        ".type outer, @function; .type inner, @function; .type sizeless, @function; .type work.cold, @function\n"
        "outer: .skip 16\n"
        "inner: .skip 16; .size inner, 16\n"
        ".skip 16; .size outer, 48\n"
        ".skip 16\n"
        "sizeless: .skip 16\n"
        "work.cold: .skip 16; .size work.cold, 16\n");
