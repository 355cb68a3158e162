#include "transfers.h"

#include <string.h>

#include "locals.h"

#define MAX_ARGUMENTS 4 /* with `self` */
#define NEVER_SPLIT 4096 /* PIPE_BUF: a write up to this size is done whole or not at all */
#define WAIT_FOR_ALL 0x100 /* MSG_WAITALL: without it, a socket's `recv` may give less anyway */
#define FLAGS_BESIDE_IT 0x4022 /* MSG_NOSIGNAL, MSG_TRUNC and MSG_PEEK */

/* Every call of the standard library that returns the count from one system call. Only RANDOM keeps the GIL. */
enum transfer { NO_TRANSFER, WRITE, READ_OR_COPY, RECEIVE, RANDOM };
static const char NAMES[][96] = {
    [WRITE] = " write writev pwrite pwritev send sendto sendmsg sendmsg_afalg ",
    [READ_OR_COPY] = " read readv readinto pread preadv sendfile splice copy_file_range ",
    [RECEIVE] = " recv recv_into recvfrom recvfrom_into recvmsg recvmsg_into ",
    [RANDOM] = " getrandom ",
};

static enum transfer transfer_of(struct walker *w, u64 object) {
    u64 type = type_of(w, object), method, owner;
    if (type == w->layout->builtin_type) {
        method = GET_WORD(w, object, builtin_method);
        owner = type_of(w, GET_WORD(w, object, builtin_self));
    } else if (type == w->layout->method_descriptor_type) {
        method = GET_WORD(w, object, descriptor_method);
        owner = GET_WORD(w, object, descriptor_owner);
    } else {
        return NO_TRANSFER;
    }
    char name[20] = " "; /* between spaces, as it is in the lists */
    u64 text = GET_WORD(w, method, method_name);
    size_t length = 1;
    while (length < sizeof name - 2 && (name[length] = read_byte(w, text++)))
        length++;
    name[length] = ' ';
    enum transfer transfer = RANDOM;
    while (transfer && !strstr(NAMES[transfer], name))
        transfer--;
    bool is_raw = transfer && (type_is_named(w, owner, "module") || type_is_named(w, owner, "_io.FileIO") ||
                               type_is_named(w, owner, "_socket.socket") || type_is_named(w, owner, "socket"));
    return is_raw && !w->torn ? transfer : NO_TRANSFER;
}

/* A slot above the stack's top may point to freed memory, so a failed read only means that the slot says nothing. */
static bool can_be_cut(struct walker *w, enum transfer transfer, const u64 *arguments, u32 count) {
    for (u32 i = 0; i < MIN(count, MAX_ARGUMENTS) && (transfer == WRITE || transfer == RECEIVE); i++) {
        w->torn = false;
        enum kind kind = arguments[i] ? kind_of(w, arguments[i]) : OTHER;
        if (transfer == WRITE && kind == BYTES)
            return size_of(w, arguments[i]) > NEVER_SPLIT;
        if (transfer == WRITE && kind != INT && i) /* only a descriptor or `self` can come before the data */
            return true;
        if (transfer == RECEIVE && kind == INT &&
            (GET_INT(w, arguments[i], int_digits) & ~FLAGS_BESIDE_IT) == WAIT_FOR_ALL)
            return true;
    }
    return transfer != RECEIVE;
}

bool transfers_may_be_in_one(struct walker *w, u64 thread_state, bool has_gil) {
    struct place inner;
    if (!frames_peek(w, thread_state, &inner, 1) || w->torn)
        return false;
    u64 slots[MAX_STACK_SLOTS];
    u32 count = value_stack_copy(w, &inner, MAX_STACK_SLOTS, slots);
    for (u32 i = 0; i < count; i++) {
        w->torn = false;
        enum transfer transfer = slots[i] ? transfer_of(w, slots[i]) : NO_TRANSFER;
        if (transfer && (transfer == RANDOM || !has_gil) && can_be_cut(w, transfer, slots + i + 1, count - i - 1))
            return true;
    }
    return false;
}
