/* A line of /proc/PID/maps. */
#pragma once
#include "base.h"

struct mapping {
    u64 start, end, offset, inode;
    bool is_executable;
    const char *path; /* a part of the line; empty if there is none */
};

bool mapping_parse(char *line, struct mapping *mapping);
