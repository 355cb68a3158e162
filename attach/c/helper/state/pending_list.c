#include "pending_list.h"

struct buffer pendings;

bool pending_exist(void) {
    return pendings.size;
}
