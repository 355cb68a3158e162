/* All that the helper knows of a target's CPython. It arrives by name with the `target`
 * command; attach/cpython/layout/fields.py says what each field means. */
#pragma once
#include "base.h"

#define LAYOUT_FIELDS(X) \
    X(runtime) X(none) X(true_object) X(code_type) X(str_type) X(int_type) X(bool_type) \
    X(float_type) X(dict_type) X(context_type) X(var_type) X(member_descriptor_type) \
    X(pthread_tid) X(pthread_cleanup) \
    X(runtime_interpreters) X(runtime_gil) X(runtime_finalizing) \
    X(interp_next) X(interp_id) X(interp_threads) X(interp_modules) X(interp_gil) X(interp_code_generation) \
    X(gil_holder) X(gil_locked) X(gil_switches) X(gil_size) \
    X(thread_next) X(thread_interp) X(thread_serial) X(thread_pthread) X(thread_bound) \
    X(thread_context) X(thread_attached) X(thread_frame) X(thread_cframe) \
    X(thread_executor) X(thread_root_cframe) X(cframe_frame) X(cframe_previous) \
    X(frame_previous) X(frame_globals) X(frame_code) X(frame_instruction) X(frame_lasti) X(lasti_unit) \
    X(frame_owner) X(owner_generator) X(owner_shim) X(frame_is_entry) X(frame_bytecode_copy) \
    X(code_name) X(code_file) X(code_lines) X(code_first_line) X(code_version) \
    X(code_bytecode) X(code_first_traceable) X(code_copies) X(copies_items) X(line_format) \
    X(str_length) X(str_hash) X(str_state) X(str_kind_bit) X(str_compact_bit) X(str_ascii_bit) \
    X(str_ascii_data) X(str_compact_data) X(str_data_pointer) \
    X(bytes_data) X(float_value) X(int_tag) X(int_digits) X(tuple_items) X(list_items) \
    X(dict_used) X(dict_version) X(dict_keys) X(dict_values) X(keys_count) X(keys_indices) X(keys_slots) \
    X(keys_log2_slots) X(keys_kind) X(values_items) X(values_valid) \
    X(context_vars) X(hamt_root) X(var_name) X(var_hash) \
    X(object_header) X(object_type) X(object_size) \
    X(type_name) X(type_flags) X(type_basicsize) X(type_itemsize) X(type_dictoffset) \
    X(type_dict) X(type_mro) X(type_version) X(type_shared_keys) \
    X(descriptor_member) X(member_type) X(member_offset) \
    X(flag_managed_dict) X(flag_inline_values) X(managed_dict) X(managed_values) \
    X(cell_type) X(function_type) X(builtin_type) X(frame_type) X(set_type) \
    X(coroutine_type) X(generator_type) X(async_generator_type) \
    X(frame_locals) X(frame_of_object) X(code_locals) X(code_cells) X(code_free) X(code_local_count) \
    X(cell_value) X(function_code) X(function_closure) X(builtin_self) X(type_members) X(member_size) \
    X(generator_frame) X(generator_state) X(frame_state) X(frame_executing) X(state_executing) \
    X(frame_stack_base) X(frame_stack_top) X(frame_stack_count) \
    X(set_mask) X(set_table) X(set_used) X(weak_object) X(context_previous) \
    X(thread_task) X(thread_tasks) X(future_callback) \
    X(task_coroutine) X(task_name) X(task_context) X(task_node) X(current_tasks) X(all_tasks) \
    X(greenlet_vtable) X(main_greenlet_vtable) X(greenlet_state) X(greenlet_context) X(greenlet_frame) \
    X(record_module) X(record_offset) X(borrowing)

struct layout {
#define DECLARE(name) u64 name;
    LAYOUT_FIELDS(DECLARE)
#undef DECLARE
    u64 serial; /* tells targets apart: forked ones have different classes at the same addresses */
};

#define ABSENT UINT64_MAX
#define HAS(field) (layout->field != ABSENT)

/* The layout of the target whose snapshot is open. */
extern const struct layout *layout;
