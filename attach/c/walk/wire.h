/* The helper's protocol, and the limits on what is read. `python -m ci.generate_wire` writes this file from
 * attach/helper/wire.py and messages.py, which say what each name means. Do not edit it. */
/* clang-format off */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;
#define PACKED __attribute__((packed))
#define AS_FIELD(key) u64 key;
#define AS_WORD(key) #key " "
#define AS_EVENT_WORD(key) "event_" #key " "
#define MAX_DEPTH 10000
#define MAX_NAME 4096
#define MAX_LINE_TABLE 4194304
#define MAX_LABEL 512
#define MAX_LABELS 64
#define MAX_GROUPS 256
#define MAX_PATTERNS 1024
#define MAX_MODULE_SLOTS 32
#define MAX_MATCHES 16
#define MAX_WAITERS_FOLLOWED 3
#define MAX_MEMBER_WORDS 64
#define MAX_SEARCH_DEPTH 8
#define MAX_DIGITS 32
#define MAX_SCAN 1024
#define MAX_VARIABLES 1024
#define MAX_INTERPRETERS 256
#define MAX_THREAD_STATES 100000
#define MAX_OLDER_THREADS 100
#define MAX_SENDING_FRAMES 16
#define MAX_SUSPENDED 200000
#define MAX_LOCALS 64
#define MAX_ITEMS 10
#define MAX_NESTING 3
#define MAX_LOCAL_TEXT 200
#define MAX_LOCAL_VALUES 2000
#define MAX_COPIED_ITEMS 64
#define MAX_COPIED_VALUES 256
#define MAX_STACK_SLOTS 64
#define MAX_HELD_LOCKS 8
#define MAX_HANDLER_TABLE 65536
#define MAX_GENERATORS 32
#define MAX_MENTIONED 255
#define MAX_CANDIDATES 512
#define MAX_LOOKUPS 2000
#define MAX_INNER_FRAMES 8
#define MAX_POLLING_FRAMES 3
#define MAX_WATCHED 16
#define MAX_SELECTED 4096
#define MAX_LISTABLE_DESCRIPTORS 256
#define MAX_GC_CALLBACKS 16
#define MAX_GC_FRAMES 1024
#define MAX_GC_RIVALS 256
#define MAX_GC_STACK 524288
#define NO_LINE (-2147483647 - 1)
#define FIRST_FUNCTION 1073741824
enum exit { EXIT_NOT_UNDERSTOOD = 64, EXIT_CANNOT_RELEASE = 70, EXIT_END };
enum record { RECORD_CODE = 1, RECORD_NODES = 2, RECORD_VALUES = 3, RECORD_THREADS_CPU = 4, RECORD_BATCH = 5,
    RECORD_ROUND_END = 6, RECORD_RESET = 7, RECORD_FOUND = 8, RECORD_FAILED = 9, RECORD_LOST = 10, RECORD_ENDED = 11,
    RECORD_NAMED = 12, RECORD_LAUNCHED = 13, RECORD_EXITED = 14, RECORD_FINISHED = 15, RECORD_FLUSHED = 16,
    RECORD_IMAGE = 17, RECORD_FUNCTION = 18, RECORD_END };
enum tag { TAG_LATIN1 = 1, TAG_UCS2 = 2, TAG_UCS4 = 4, TAG_BYTES = 5, TAG_INT = 6, TAG_NEGATIVE = 7, TAG_UUID = 8,
    TAG_FLOAT = 9, TAG_NONE = 10, TAG_TRUE = 11, TAG_FALSE = 12, TAG_MARK = 14, TAG_COPY = 15, TAG_END };
enum mode { MODE_CPU = 0, MODE_WALL = 1, MODE_GIL = 2, MODE_EVENTS = 3, MODE_END };
enum state { STATE_RUNNING = 0, STATE_WAITING_FOR_GIL = 1, STATE_BLOCKED = 2, STATE_SUSPENDED = 3,
    STATE_WAITING_FOR_CPU = 4, STATE_END };
enum role { ROLE_PYTHON_THREAD = 0, ROLE_NATIVE_THREAD = 1, ROLE_SHUTTING_DOWN = 2, ROLE_UNREAD = 3, ROLE_END };
enum drop { DROP_KEPT = 0, DROP_TORN = 1, DROP_UNSTEADY = 2, DROP_REFUSED = 3, DROP_LATE = 4, DROP_MOVED = 5,
    DROP_OUT_OF_REACH = 6, DROP_REPLACED = 7, DROP_END };
enum action { ACTION_LABEL = 0, ACTION_SPREAD = 1, ACTION_COPY = 2, ACTION_FIND = 3, ACTION_FALLBACK = 4,
    ACTION_PREFIX = 5, ACTION_BORROW = 6, ACTION_AWAITS_DESCRIPTOR = 7, ACTION_AWAITS_CHILD = 8, ACTION_END };
enum tells { TELLS_NOTHING = 0, TELLS_DESCRIPTOR = 1, TELLS_LISTENER = 2, TELLS_FILE_LOCK = 3, TELLS_PATH = 4,
    TELLS_PATH_AT = 5, TELLS_POLL = 6, TELLS_SELECT = 7, TELLS_EPOLL = 8, TELLS_TIME = 9, TELLS_CHILD = 10,
    TELLS_CHILD_BY_ID = 11, TELLS_FUTEX = 12, TELLS_RESTART = 13, TELLS_SOCKET = 14, TELLS_END };
enum step_kind { STEP_NAME = 0, STEP_NUMBER = 1, STEP_PREFIX = 2, STEP_VARIABLE = 3, STEP_FRAME = 4, STEP_MODULE = 5,
    STEP_TASK = 6, STEP_RECORD = 7, STEP_FILE = 8, STEP_CALLEE = 9, STEP_LOCAL = 10, STEP_POSITION = 11,
    STEP_HAVING = 12, STEP_LACKING = 13, STEP_FIND = 14, STEP_ARGUMENT = 15, STEP_CLOSURE = 16, STEP_CALLBACKS = 17,
    STEP_WAKES = 18, STEP_SENDER = 19, STEP_CLASS = 20, STEP_NONE = 21, STEP_INNERMOST = 22, STEP_MEMBER = 23,
    STEP_COROUTINE = 24, STEP_DISTINCT = 25, STEP_NAME_OF = 26, STEP_GRPC_SLICE = 27, STEP_STR = 28, STEP_INT = 29,
    STEP_TRUE = 30, STEP_END };
enum stand_in { STAND_IN_TRUNCATED = 0, STAND_IN_COLLECTING = 1, STAND_IN_NATIVE_GAP = 2, STAND_IN_GENERATED = 3,
    STAND_IN_END };
enum wait_kind { WAIT_UNKNOWN = 0, WAIT_CALL = 1, WAIT_GIL = 2, WAIT_LOCK = 3, WAIT_SOCKET = 4, WAIT_LISTENER = 5,
    WAIT_FILE = 6, WAIT_PIPE = 7, WAIT_SLEEP = 8, WAIT_THREAD = 9, WAIT_PROCESS = 10, WAIT_TASK = 11, WAIT_END };
struct PACKED batch { u64 start; u64 end; u64 stalled; u64 cpu; u64 events; u64 reaped; u64 period; u32 pid;
    u32 ticks; u32 skipped_ticks; u32 late_samples; u8 doublings; bool has_own_sigurg; bool is_last; char name[16]; };
struct PACKED sample { u64 time; u64 duration; u64 events; u32 tid; u32 stack; u32 labels; u32 name; u32 locals;
    u32 wait; u32 holder; u32 ticks; u32 hold; u8 state; bool holds_gil; u8 role; u8 drop; u32 collection; u32 step;
    u64 seen_at; };
struct PACKED record_head { u32 kind; u32 size; };
struct PACKED value_head { u8 tag; bool cut; u32 size; };
struct PACKED code_head { i32 first_line; i32 line_format; };
struct PACKED image_head { u64 start; u64 end; u64 inode; i32 pid; };
struct PACKED function_head { u64 start; u32 image; };
struct PACKED node { u32 caller; u32 code; i32 offset; };
struct PACKED wait_head { u8 kind; bool is_endless; i32 joined; char call[16]; };
struct PACKED holder_run { i32 tid; u32 labels; u32 name; u32 code; bool is_collecting; };
struct PACKED thread_cpu { u64 tid; u64 cpu; };
struct PACKED found { i32 pid; i32 parent; bool has_layout; };
struct PACKED failed { i32 pid; i32 error; };
struct PACKED lost { i32 pid; };
struct PACKED ended { i32 pid; i32 wait_status; };
struct PACKED named { i32 tid; char placeholder[16]; };
struct PACKED launched { i32 pid; i32 error; };
struct PACKED exited { i32 status; };
struct PACKED finished { u64 time; };
struct PACKED flushed { u64 time; };
#define ARGUMENT_KEYS(X) X(pid) X(descendant) X(reader) X(stack_start) X(namespaced) X(through_procfs) \
    X(forget_greenlets) X(greenlet_page) X(signal)
#define SETTINGS_KEYS(X) X(mode) X(period) X(duration) X(max_hold) X(nonblocking) X(once) X(tasks) X(locals) X(native) \
    X(sums) X(every)
#define EVENT_KEYS(X) X(type) X(config) X(address) X(user_only) X(is_quiet) X(is_known)
#define LAYOUT_KEYS(X) X(runtime) X(none) X(true_object) X(code_type) X(str_type) X(int_type) X(bool_type) \
    X(float_type) X(dict_type) X(context_type) X(var_type) X(member_descriptor_type) X(method_descriptor_type) \
    X(cell_type) X(function_type) X(builtin_type) X(builtin_method_type) X(method_type) X(frame_type) X(set_type) \
    X(coroutine_type) X(generator_type) X(async_generator_type) X(generic_getattr) X(eval_function) X(pthread_tid) \
    X(pthread_cleanup) X(runtime_interpreters) X(runtime_finalizing) X(runtime_gil) X(interp_gil) X(interp_next) \
    X(interp_id) X(interp_threads) X(interp_modules) X(interp_code_generation) X(interp_code_counter) X(gil_holder) \
    X(gil_locked) X(gil_switches) X(gil_size) X(thread_next) X(thread_interp) X(thread_serial) X(thread_pthread) \
    X(thread_bound) X(thread_context) X(thread_attached) X(thread_executor) X(thread_dict) X(thread_local_key) \
    X(thread_frame) X(thread_cframe) X(thread_root_cframe) X(cframe_frame) X(cframe_previous) X(frame_previous) \
    X(frame_globals) X(frame_code) X(frame_instruction) X(frame_lasti) X(lasti_unit) X(frame_owner) X(owner_generator) \
    X(owner_shim) X(frame_is_entry) X(frame_bytecode_copy) X(code_copies) X(copies_items) X(code_name) X(code_file) \
    X(code_lines) X(code_first_line) X(code_bytecode) X(code_first_traceable) X(code_version) X(line_format) \
    X(str_length) X(str_hash) X(str_state) X(str_kind_bit) X(str_compact_bit) X(str_ascii_bit) X(str_ascii_data) \
    X(str_compact_data) X(str_data_pointer) X(bytes_data) X(float_value) X(int_tag) X(int_digits) X(tuple_items) \
    X(list_items) X(dict_used) X(dict_version) X(dict_keys) X(dict_values) X(keys_count) X(keys_indices) X(keys_slots) \
    X(keys_log2_slots) X(keys_kind) X(values_items) X(values_valid) X(context_vars) X(hamt_root) X(var_name) \
    X(var_hash) X(object_header) X(object_type) X(object_size) X(type_name) X(type_flags) X(type_getattr) \
    X(type_basicsize) X(type_itemsize) X(type_dictoffset) X(type_dict) X(type_mro) X(type_version) X(type_shared_keys) \
    X(descriptor_member) X(member_type) X(member_offset) X(flag_managed_dict) X(flag_inline_values) X(managed_dict) \
    X(managed_values) X(type_members) X(member_size) X(frame_locals) X(frame_of_object) X(code_locals) X(code_cells) \
    X(code_free) X(code_local_count) X(cell_value) X(function_code) X(function_name) X(function_closure) \
    X(builtin_self) X(builtin_method) X(descriptor_method) X(descriptor_owner) X(method_name) X(method_function) \
    X(method_self) X(code_stack_size) X(code_names) X(code_handlers) X(frame_block_count) X(frame_block_level) \
    X(block_size) X(set_mask) X(set_table) X(set_used) X(weak_object) X(context_previous) X(local_values) \
    X(holder_values) X(generator_frame) X(generator_state) X(frame_state) X(frame_executing) X(frame_generator) \
    X(generator_running) X(state_executing) X(frame_stack_base) X(frame_stack_top) X(frame_stack_count) X(thread_task) \
    X(thread_tasks) X(future_callback) X(task_past_future) X(exception_item_size) X(interp_gc) X(gc_collecting) \
    X(gc_frame) X(gc_callbacks) X(gc_generations) X(gc_youngest) X(gc_is_incremental) X(gc_stats) X(gc_stats_size) \
    X(gc_stats_block) X(generation_size) X(generation_count) X(object_gc_bits) X(flag_collected) X(state_suspended) \
    X(main_stack) X(task_coroutine) X(task_name) X(task_context) X(task_node) X(current_tasks) X(all_tasks) \
    X(greenlet_vtable) X(main_greenlet_vtable) X(greenlet_state) X(greenlet_object) X(greenlet_context) \
    X(greenlet_frame) X(record_module) X(record_offset) X(borrowing) X(module_1) X(module_2) X(module_3) X(module_4) \
    X(module_5) X(module_6) X(module_7) X(module_8) X(module_9) X(module_10) X(module_11) X(module_12) X(module_13) \
    X(module_14) X(module_15) X(module_16) X(module_17) X(module_18) X(module_19) X(module_20) X(module_21) \
    X(module_22) X(module_23) X(module_24) X(module_25) X(module_26) X(module_27) X(module_28) X(module_29) \
    X(module_30) X(module_31) X(module_32)
struct settings { SETTINGS_KEYS(AS_FIELD) };
struct event { EVENT_KEYS(AS_FIELD) };
enum verb { VERB_PLAN, VERB_FORGET_COPIES, VERB_SHORT_LIVED, VERB_FOLLOW, VERB_ENDINGS, VERB_WATCH, VERB_TARGET,
    VERB_UPDATE, VERB_LOSE, VERB_START, VERB_PERIOD, VERB_FLUSH, VERB_FINISH, VERB_SIGNAL, VERB_QUIT };
#define VERB_WORDS "plan " "forget_copies " "short_lived " "follow " "endings " "watch " "target " "update " "lose " \
    "start " "period " "flush " "finish " "signal " "quit "
#define VERB_KEYS "", "", "", "", "", "pid " "descendant ", "pid " "reader " "stack_start " "namespaced " \
    "through_procfs " "forget_greenlets " "greenlet_page " "event_type " "event_config " "event_address " \
    "event_user_only " "event_is_quiet " "event_is_known " LAYOUT_KEYS(AS_WORD), "pid " "forget_greenlets " \
    "greenlet_page " "event_type " "event_config " "event_address " "event_user_only " "event_is_quiet " \
    "event_is_known " LAYOUT_KEYS(AS_WORD), "pid ", "mode " "period " "duration " "max_hold " "nonblocking " "once " \
    "tasks " "locals " "native " "sums " "every ", "period ", "", "", "signal ", ""
