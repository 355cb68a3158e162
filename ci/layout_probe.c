/* Prints where one CPython build keeps what stillframe reads, as `name value` lines.
 * ci/generate_layouts.py compiles it against that build's headers. A field that a
 * version lacks is not printed. `@name` is where _Py_DebugOffsets publishes `name`,
 * and `+name` is a field that only the search for holders needs. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <structmember.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_context.h>
#include <internal/pycore_hamt.h>
#include <internal/pycore_pystate.h>
#if SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#else
/* These versions install no header for dict keys. */
struct _dictkeysobject {
    Py_ssize_t dk_refcnt, dk_size;
    void *dk_lookup;
    Py_ssize_t dk_usable, dk_nentries;
    char dk_indices[];
};
#endif
#if SINCE(14)
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#include <internal/pycore_tstate.h>
#endif

#define VALUE(name, value) printf(#name " %ld\n", (long)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define PUBLISHED(name, member) printf("@" #name " %zu\n", offsetof(_Py_DebugOffsets, member))
#define STATE_BIT(name, bit)                          \
    do {                                              \
        PyASCIIObject text = {0};                     \
        uint32_t state;                               \
        text.state.bit = 1;                           \
        memcpy(&state, &text.state, sizeof state);    \
        VALUE(name, __builtin_ctz(state));            \
    } while (0)

static void runtime(void)
{
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(runtime_finalizing, _PyRuntimeState, _finalizing);
    FIELD(interp_next, PyInterpreterState, next);
    FIELD(interp_id, PyInterpreterState, id);
#if SINCE(11)
    FIELD(interp_threads, PyInterpreterState, threads.head);
#else
    FIELD(interp_threads, PyInterpreterState, tstate_head);
#endif
#if SINCE(12)
    FIELD(interp_modules, PyInterpreterState, imports.modules);
    FIELD(interp_gil, PyInterpreterState, ceval.gil);
#else
    FIELD(interp_modules, PyInterpreterState, modules);
    FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
#if SINCE(14)
    FIELD(interp_code_generation, PyInterpreterState, _code_object_generation);
#elif SINCE(13) && !defined(Py_GIL_DISABLED)
    FIELD(interp_code_counter, PyInterpreterState, func_state.next_version);
#endif
    FIELD(gil_holder, struct _gil_runtime_state, last_holder);
    FIELD(gil_locked, struct _gil_runtime_state, locked);
    FIELD(gil_switches, struct _gil_runtime_state, switch_number);
    VALUE(gil_size, sizeof(struct _gil_runtime_state));
}

static void thread(void)
{
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interp, PyThreadState, interp);
    FIELD(thread_serial, PyThreadState, id);
    FIELD(thread_pthread, PyThreadState, thread_id);
    FIELD(thread_bound, PyThreadState, gilstate_counter);
    FIELD(thread_context, PyThreadState, context);
#if SINCE(13)
    FIELD(thread_local_key, PyThreadState, threading_local_key);
#else
    FIELD(thread_dict, PyThreadState, dict);
#endif
#ifdef Py_GIL_DISABLED
    FIELD(thread_attached, PyThreadState, state);
#endif
#if SINCE(13)
    FIELD(thread_frame, PyThreadState, current_frame);
#elif SINCE(11)
    FIELD(cframe_frame, _PyCFrame, current_frame);
#else
    FIELD(thread_frame, PyThreadState, frame);
#endif
#if SINCE(10) && !SINCE(13)
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(thread_root_cframe, PyThreadState, root_cframe);
    FIELD(cframe_previous, typeof(((PyThreadState *)0)->root_cframe), previous);
#endif
#if SINCE(11)
    FIELD(thread_chunk, PyThreadState, datastack_chunk);
#endif
#if SINCE(14) && !defined(Py_GIL_DISABLED)
    FIELD(thread_executor, PyThreadState, current_executor);
#endif
}

static void frame(void)
{
#if SINCE(11)
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_globals, _PyInterpreterFrame, f_globals);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    VALUE(owner_generator, FRAME_OWNED_BY_GENERATOR);
#else
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_globals, PyFrameObject, f_globals);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_lasti, PyFrameObject, f_lasti);
    VALUE(lasti_unit, SINCE(10) ? sizeof(_Py_CODEUNIT) : 1);
#endif
#if SINCE(13)
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif SINCE(11)
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if SINCE(14)
    VALUE(owner_shim, FRAME_OWNED_BY_INTERPRETER);
#elif SINCE(12)
    VALUE(owner_shim, FRAME_OWNED_BY_CSTACK);
#elif SINCE(11)
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    FIELD(frame_bytecode_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
    FIELD(copies_items, _PyCodeArray, entries);
#endif
}

static void code(void)
{
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if SINCE(11)
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
#else
    FIELD(code_name, PyCodeObject, co_name);
#endif
#if SINCE(10)
    FIELD(code_lines, PyCodeObject, co_linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(12)
    FIELD(code_version, PyCodeObject, co_version);
#endif
    VALUE(line_format, SINCE(11) ? 11 : PY_MINOR_VERSION);
}

static void locals(void)
{
#if SINCE(11)
    FIELD(frame_locals, _PyInterpreterFrame, localsplus);
    FIELD(frame_of_object, PyFrameObject, f_frame);
    FIELD(code_locals, PyCodeObject, co_localsplusnames);
#else
    FIELD(frame_locals, PyFrameObject, f_localsplus);
    FIELD(code_locals, PyCodeObject, co_varnames);
    FIELD(code_cells, PyCodeObject, co_cellvars);
    FIELD(code_free, PyCodeObject, co_freevars);
#endif
    FIELD(cell_value, PyCellObject, ob_ref);
    FIELD(function_name, PyFunctionObject, func_qualname);
    FIELD(function_code, PyFunctionObject, func_code);
    FIELD(function_closure, PyFunctionObject, func_closure);
    FIELD(builtin_self, PyCFunctionObject, m_self);
    FIELD(builtin_method, PyCFunctionObject, m_ml);
    FIELD(descriptor_method, PyMethodDescrObject, d_method);
    FIELD(descriptor_owner, PyDescrObject, d_type);
    FIELD(method_name, PyMethodDef, ml_name);
    FIELD(code_stack_size, PyCodeObject, co_stacksize);
    FIELD(method_function, PyMethodObject, im_func);
    FIELD(method_self, PyMethodObject, im_self);
    FIELD(code_names, PyCodeObject, co_names);
#if SINCE(11)
    FIELD(code_handlers, PyCodeObject, co_exceptiontable);
#else
    FIELD(frame_block_count, PyFrameObject, f_iblock);
    FIELD(frame_block_level, PyFrameObject, f_blockstack[0].b_level);
    VALUE(block_size, sizeof(PyTryBlock));
#endif
}

static void coroutines(void)
{
#if SINCE(11)
    FIELD(generator_frame, PyGenObject, gi_iframe);
    FIELD(generator_state, PyGenObject, gi_frame_state);
    FIELD(code_local_count, PyCodeObject, co_nlocalsplus);
#else
    FIELD(generator_frame, PyGenObject, gi_frame);
    FIELD(frame_stack_base, PyFrameObject, f_valuestack);
#endif
#if SINCE(14)
    FIELD(frame_stack_top, _PyInterpreterFrame, stackpointer);
    VALUE(thread_size, sizeof(PyThreadState));
    FIELD(thread_task, _PyThreadStateImpl, asyncio_running_task);
    FIELD(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#elif SINCE(11)
    FIELD(frame_stack_count, _PyInterpreterFrame, stacktop);
#elif SINCE(10)
    FIELD(frame_stack_count, PyFrameObject, f_stackdepth);
    FIELD(frame_state, PyFrameObject, f_state);
#else
    FIELD(frame_stack_top, PyFrameObject, f_stacktop);
    FIELD(frame_executing, PyFrameObject, f_executing);
    FIELD(frame_generator, PyFrameObject, f_gen);
    FIELD(generator_running, PyGenObject, gi_running);
#endif
#if SINCE(10)
    VALUE(state_executing, FRAME_EXECUTING);
#endif
    VALUE(exception_item_size, sizeof(_PyErr_StackItem));
}

static void scalars(void)
{
    FIELD(str_length, PyASCIIObject, length);
    FIELD(str_hash, PyASCIIObject, hash);
    FIELD(str_state, PyASCIIObject, state);
    STATE_BIT(str_kind_bit, kind);
    STATE_BIT(str_compact_bit, compact);
    STATE_BIT(str_ascii_bit, ascii);
    VALUE(str_ascii_data, sizeof(PyASCIIObject));
    VALUE(str_compact_data, sizeof(PyCompactUnicodeObject));
    FIELD(str_data_pointer, PyUnicodeObject, data);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(float_value, PyFloatObject, ob_fval);
#if SINCE(12)
    FIELD(int_tag, PyLongObject, long_value.lv_tag);
    FIELD(int_digits, PyLongObject, long_value.ob_digit);
#else
    FIELD(int_digits, PyLongObject, ob_digit);
#endif
}

static void containers(void)
{
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(list_items, PyListObject, ob_item);
    FIELD(dict_used, PyDictObject, ma_used);
#if !SINCE(13)
    FIELD(dict_version, PyDictObject, ma_version_tag);
#endif
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
    FIELD(keys_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_indices, PyDictKeysObject, dk_indices);
#if SINCE(11)
    FIELD(keys_log2_slots, PyDictKeysObject, dk_log2_size);
    FIELD(keys_kind, PyDictKeysObject, dk_kind);
    FIELD(values_items, PyDictValues, values);
#else
    FIELD(keys_slots, PyDictKeysObject, dk_size);
    VALUE(values_items, 0);
#endif
    FIELD(set_mask, PySetObject, mask);
    FIELD(set_table, PySetObject, table);
    FIELD(set_used, PySetObject, used);
    FIELD(weak_object, PyWeakReference, wr_object);
    FIELD(context_previous, PyContext, ctx_prev);
    FIELD(context_vars, PyContext, ctx_vars);
    FIELD(hamt_root, PyHamtObject, h_root);
    FIELD(var_name, PyContextVar, var_name);
    FIELD(var_hash, PyContextVar, var_hash);
}

static void instances(void)
{
    VALUE(object_header, sizeof(PyObject));
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyVarObject, ob_size);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_getattr, PyTypeObject, tp_getattro);
    FIELD(type_basicsize, PyTypeObject, tp_basicsize);
    FIELD(type_itemsize, PyTypeObject, tp_itemsize);
    FIELD(type_dictoffset, PyTypeObject, tp_dictoffset);
    FIELD(type_dict, PyTypeObject, tp_dict);
    FIELD(type_members, PyTypeObject, tp_members);
    VALUE(member_size, sizeof(PyMemberDef));
    FIELD(type_version, PyTypeObject, tp_version_tag);
    FIELD(type_mro, PyTypeObject, tp_mro);
    FIELD(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(descriptor_member, PyMemberDescrObject, d_member);
    FIELD(member_type, PyMemberDef, type);
    FIELD(member_offset, PyMemberDef, offset);

    /* What the interpreter manages lies before the object: these are distances back. */
#if SINCE(11)
    static PyObject room[8];
    PyObject *object = &room[4];
    VALUE(flag_managed_dict, Py_TPFLAGS_MANAGED_DICT);
#define BEFORE(name, accessor) VALUE(name, (char *)object - (char *)accessor(object))
#endif
#if SINCE(13)
    BEFORE(managed_dict, _PyObject_ManagedDictPointer);
    VALUE(flag_inline_values, Py_TPFLAGS_INLINE_VALUES);
    FIELD(values_valid, PyDictValues, valid);
#elif SINCE(12)
    BEFORE(managed_dict, _PyObject_DictOrValuesPointer);
#elif SINCE(11)
    BEFORE(managed_dict, _PyObject_ManagedDictPointer);
    BEFORE(managed_values, _PyObject_ValuesPointer);
#endif
}

static void collector(void)
{
    typedef struct _gc_runtime_state State;
    FIELD(interp_gc, PyInterpreterState, gc);
    FIELD(gc_collecting, State, collecting);
    FIELD(gc_callbacks, State, callbacks);
    FIELD(gc_stats, State, generation_stats);
    VALUE(generation_size, sizeof(struct gc_generation));
    FIELD(generation_count, struct gc_generation, count);
#if SINCE(15)
    FIELD(gc_frame, State, frame);
    VALUE(gc_stats_block, sizeof(struct gc_stats));
#else
    VALUE(gc_stats_size, sizeof(((State *)0)->generation_stats));
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    FIELD(gc_generations, State, young);
#else
    FIELD(gc_generations, State, generations);
#endif
#ifdef Py_GIL_DISABLED
    FIELD(object_gc_bits, PyObject, ob_gc_bits);
    VALUE(flag_collected, _PyGC_BITS_UNREACHABLE);
    VALUE(state_suspended, _Py_THREAD_SUSPENDED);
#else
    FIELD(gc_youngest, State, generation0);
    VALUE(flag_collected, _PyGC_PREV_MASK_COLLECTING);
#endif
}

static void heap(void)
{
#ifdef Py_GIL_DISABLED
    FIELD(+object_references, PyObject, ob_ref_local);
    FIELD(+object_shared_references, PyObject, ob_ref_shared);
    VALUE(+shared_references_shift, _Py_REF_SHARED_SHIFT);
    VALUE(+gc_header, 0);
#else
    FIELD(+object_references, PyObject, ob_refcnt);
    VALUE(+gc_header, sizeof(PyGC_Head));
#endif
#if SINCE(12)
    VALUE(+flag_preheader, Py_TPFLAGS_PREHEADER);
#elif SINCE(11)
    VALUE(+flag_preheader, Py_TPFLAGS_MANAGED_DICT);
#endif
    FIELD(+str_utf8, PyCompactUnicodeObject, utf8);
    FIELD(+str_utf8_length, PyCompactUnicodeObject, utf8_length);
    FIELD(+list_allocated, PyListObject, allocated);
    FIELD(+bytearray_allocated, PyByteArrayObject, ob_alloc);
    FIELD(+bytearray_items, PyByteArrayObject, ob_bytes);
    VALUE(+bytearray_header, SINCE(15) ? offsetof(PyBytesObject, ob_sval) + 1 : 0);
    FIELD(+set_small_table, PySetObject, smalltable);
    FIELD(+keys_references, PyDictKeysObject, dk_refcnt);
    FIELD(+keys_usable, PyDictKeysObject, dk_usable);
#if SINCE(13)
    FIELD(+values_capacity, PyDictValues, capacity);
    FIELD(+values_embedded, PyDictValues, embedded);
#endif
    FIELD(+type_base, PyTypeObject, tp_base);
    FIELD(+type_bases, PyTypeObject, tp_bases);
    FIELD(+type_subclasses, PyTypeObject, tp_subclasses);
    FIELD(+type_weaklistoffset, PyTypeObject, tp_weaklistoffset);
    FIELD(+function_globals, PyFunctionObject, func_globals);
    FIELD(+function_defaults, PyFunctionObject, func_defaults);
    FIELD(+function_keyword_defaults, PyFunctionObject, func_kwdefaults);
    FIELD(+function_annotations, PyFunctionObject, func_annotations);
    FIELD(+function_doc, PyFunctionObject, func_doc);
    FIELD(+code_constants, PyCodeObject, co_consts);
    FIELD(+code_flags, PyCodeObject, co_flags);
#if !SINCE(11)
    FIELD(+code_bytes, PyCodeObject, co_code);
#endif
    FIELD(+frame_object_previous, PyFrameObject, f_back);
    FIELD(+weak_callback, PyWeakReference, wr_callback);
    FIELD(+var_default, PyContextVar, var_default);
}

static void published(void)
{
#if SINCE(13)
    PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
    PUBLISHED(runtime_finalizing, runtime_state.finalizing);
    PUBLISHED(interp_next, interpreter_state.next);
    PUBLISHED(interp_id, interpreter_state.id);
    PUBLISHED(interp_threads, interpreter_state.threads_head);
    PUBLISHED(interp_modules, interpreter_state.imports_modules);
    PUBLISHED(interp_gil, interpreter_state.ceval_gil);
    PUBLISHED(interp_gc, interpreter_state.gc);
    PUBLISHED(gc_collecting, gc.collecting);
    PUBLISHED(thread_next, thread_state.next);
    PUBLISHED(thread_interp, thread_state.interp);
    PUBLISHED(thread_frame, thread_state.current_frame);
    PUBLISHED(thread_pthread, thread_state.thread_id);
    PUBLISHED(thread_chunk, thread_state.datastack_chunk);
    PUBLISHED(frame_previous, interpreter_frame.previous);
    PUBLISHED(frame_code, interpreter_frame.executable);
    PUBLISHED(frame_instruction, interpreter_frame.instr_ptr);
    PUBLISHED(frame_owner, interpreter_frame.owner);
    PUBLISHED(code_file, code_object.filename);
    PUBLISHED(code_name, code_object.qualname);
    PUBLISHED(code_lines, code_object.linetable);
    PUBLISHED(code_first_line, code_object.firstlineno);
    PUBLISHED(code_bytecode, code_object.co_code_adaptive);
    PUBLISHED(object_type, pyobject.ob_type);
    PUBLISHED(type_name, type_object.tp_name);
    PUBLISHED(type_flags, type_object.tp_flags);
    PUBLISHED(tuple_items, tuple_object.ob_item);
    PUBLISHED(list_items, list_object.ob_item);
    PUBLISHED(dict_keys, dict_object.ma_keys);
    PUBLISHED(dict_values, dict_object.ma_values);
    PUBLISHED(str_length, unicode_object.length);
    PUBLISHED(str_state, unicode_object.state);
    PUBLISHED(str_ascii_data, unicode_object.asciiobject_size);
#endif
#if SINCE(14)
    PUBLISHED(interp_code_generation, interpreter_state.code_object_generation);
    PUBLISHED(thread_size, thread_state.size);
#endif
#if SINCE(15)
    PUBLISHED(gc_frame, gc.frame);
    PUBLISHED(gc_stats, gc.generation_stats);
    PUBLISHED(gc_stats_block, gc.generation_stats_size);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    PUBLISHED(frame_bytecode_copy, interpreter_frame.tlbc_index);
    PUBLISHED(code_copies, code_object.co_tlbc);
#endif
}

int main(void)
{
    runtime();
    thread();
    frame();
    code();
    locals();
    coroutines();
    scalars();
    containers();
    instances();
    collector();
    heap();
    published();
}
