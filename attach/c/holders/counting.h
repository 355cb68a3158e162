/* Counts each object once, for the first reference that leads to it.
 *
 * A sample can miss a GIANT, a rare object of great size, if that lies behind a small one. SCOUTING is a search that
 * opens everything, depth first and so in little memory, only to mark the ways to giants. Later searches take those.
 *
 * The entries of large containers are first gathered in a PILE, and then read in order of address. */
#pragma once
#include "frontier.h"
#include "marks.h"
#include "objects.h"
#include "sharing.h"

#define LARGE 64 /* entries */

struct pile {
    struct marks marks;
    u64 label;
};

struct search {
    struct objects objects;
    struct paths paths;
    struct frontier frontier;
    struct marks counted;
    struct pile piles[2];
    u32 piled_path;
    struct sharing sharing;
    struct table spared_paths; /* by signature: the contested ones, and those that lead to them */
    void (*scout)(struct search *search, const struct entry *entry); /* opens an object; NULL unless scouting */
    u64 scouting_depth;
    u64 giants, unsure_giants; /* how many were met, and how many of those no search was sure to find */
    struct marks sure_giants;
    struct marks ways; /* the giants, and the objects that lead to them */
    u64 failures; /* the references of the open object that have led to no object */
    u64 work, pauses, deadline, next_expiry;
    bool is_over;
    double objects_found, padding, changed, shared_bytes; /* estimates */
    u64 objects_read;
};

bool search_goes_on(struct search *search); /* call it for each small piece of work */
/* Counts the object, unless it has been counted. Returns true, and fills `entry`, if it is left to be opened. */
bool count_object(struct search *search, const struct entry *from, u64 address, u64 label, u32 mode,
                  struct entry *entry);
void follow(struct search *search, const struct entry *from, u64 address, u64 label, u32 mode); /* also queues it */
void follow_later(struct search *search, const struct entry *from, u64 address, u64 label); /* through a pile */
void piles_count(struct search *search);
