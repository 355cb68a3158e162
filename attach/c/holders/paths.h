/* The tree of paths, with what each holds. A path is known by its index, and the root's is 0.
 *
 * A LABEL says how one object refers to another. A path's last step is a label and the type of what it leads to.
 * A sampled object and all that it leads to are dealt to one of LOTS LOTS. The lots are independent samples, so their
 * spread gives the error of any sum of paths, and of the difference between two searches. */
#pragma once
#include "walk/base.h"

#define LOTS 64

/* A label is one of these in its top bits, and up to two numbers. attach/holders/library.py has the same. */
enum form {
    FORM_UNNAMED, /* this and the next have a number that Python gave, or one of `enum label` */
    FORM_NAMED,
    FORM_ATTRIBUTE, /* the others have the number of a name, and the last also that of a function's name */
    FORM_CLOSURE,
    FORM_VARIABLE,
};
enum label {
    LABEL_NONE, /* the object is a part of the one that refers to it */
    LABEL_INNER,
    LABEL_ITEMS,
    LABEL_KEYS,
    LABEL_VALUES,
    LABEL_THREADS,
    LABEL_OTHER,
    LABEL_SMALLER,
};

static inline u64 label_of(enum form form, u64 name, u64 function) {
    return (u64)form << 60 | function << 30 | name;
}

struct path {
    u64 label;
    u32 parent, type; /* `type` is a number that Python gave to the type's name */
    double bytes, objects; /* estimates, without the longer paths */
    u32 lots; /* an index into the tree's `lots`, plus one */
    u32 children, descendants;
    u32 signature; /* a hash of its steps */
    u32 level, queued; /* these and `cutoff` are the frontier's */
    u8 cutoff, depth;
    bool is_dropped;
};

struct paths {
    struct buffer all; /* struct path */
    struct buffer lots; /* float[LOTS] */
    struct table steps;
    struct {
        u64 key, label;
        u32 path;
    } last;
    bool is_coarse; /* there was no room for some path, so its bytes are under a shorter one */
};

static inline struct path *path_at(const struct paths *paths, u32 index) {
    return (struct path *)paths->all.data + index;
}

static inline u32 paths_count(const struct paths *paths) {
    return paths->all.size / sizeof(struct path);
}

void paths_start(struct paths *paths);
void paths_free(struct paths *paths);
/* The path that has one more step. In a recursive structure, that is the path which first took this step. */
u32 paths_step(struct paths *paths, u32 parent, u64 label, u32 type);
/* Counts what was found with this chance. `unit` chooses the lot. */
void paths_charge(struct paths *paths, u32 index, u64 bytes, u64 objects, double chance, u32 unit);
const float *paths_lots(const struct paths *paths, u32 index); /* NULL if nothing there was sampled */
/* Moves the paths that hold less than `smallest` to LABEL_SMALLER. Returns the size that it used, which is larger if
 * too many paths would be left. */
u64 paths_prune(struct paths *paths, u64 smallest);
