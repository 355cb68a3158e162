"""Every fact about a CPython build that stillframe uses."""


class Layout:
    """`a_b` is the offset of field b in struct a, unless noted. None means that the build has no such field."""

    def __init__(self, values: dict[str, int]) -> None:
        vars(self).update(values)

    # Addresses in the target.
    runtime: int
    none: int
    true_object: int
    code_type: int
    str_type: int
    int_type: int
    bool_type: int
    float_type: int
    dict_type: int
    context_type: int
    var_type: int
    member_descriptor_type: int
    method_descriptor_type: int
    cell_type: int
    function_type: int
    builtin_type: int
    builtin_method_type: int  # a subtype of that, for methods that know their class
    method_type: int
    frame_type: int
    set_type: int
    coroutine_type: int
    generator_type: int
    async_generator_type: int
    generic_getattr: int  # the function that gets attributes for a class that does not customize that
    eval_function: int  # where the evaluation loop's machine code begins

    # The C library's thread descriptor, which a pthread_t points to.
    pthread_tid: int
    pthread_cleanup: int | None = None

    runtime_interpreters: int
    runtime_finalizing: int
    runtime_gil: int | None = None  # the one GIL, inline
    interp_gil: int | None = None  # or a pointer to each interpreter's
    interp_next: int
    interp_id: int
    interp_threads: int
    interp_modules: int | None = None
    interp_code_generation: int | None = None  # counts the code objects that were freed or, in 3.13, those made
    interp_code_counter: int | None = None  # roughly where 3.13 has that count: see attach/cpython/code_counter.py
    gil_holder: int
    gil_locked: int
    gil_switches: int
    gil_size: int

    thread_next: int
    thread_interp: int
    thread_serial: int
    thread_pthread: int
    thread_bound: int  # positive once the state is bound to its thread
    thread_context: int | None = None
    thread_attached: int | None = None  # free-threaded builds: 1 while it may run Python
    thread_executor: int | None = None  # set while it runs code that the JIT has compiled
    thread_dict: int  # has each threading.local's holder of this thread's values, under that object's key
    thread_local_key: int | None = None  # where set, a threading.local has this thread's values under this key
    thread_frame: int
    thread_cframe: int | None = None
    thread_root_cframe: int
    cframe_frame: int | None = None  # where set, takes the place of thread_frame
    cframe_previous: int

    frame_previous: int
    frame_globals: int
    frame_code: int
    frame_instruction: int
    frame_lasti: int | None = None  # where set, an index in place of frame_instruction
    lasti_unit: int  # bytes
    frame_owner: int | None = None
    owner_generator: int | None = None  # the owner's value for a generator's frame
    owner_shim: int | None = None  # an owner from this value up marks a frame of the evaluation loop itself
    frame_is_entry: int | None = None
    frame_bytecode_copy: int | None = None  # an index into code_copies: per-thread bytecode
    code_copies: int
    copies_items: int

    code_name: int  # the qualified name, where there is one
    code_file: int
    code_lines: int
    code_first_line: int
    code_bytecode: int
    code_first_traceable: int
    code_version: int | None = None
    line_format: int  # the minor version of Python that introduced the line table's format

    str_length: int
    str_hash: int
    str_state: int
    str_kind_bit: int
    str_compact_bit: int
    str_ascii_bit: int
    str_ascii_data: int
    str_compact_data: int
    str_data_pointer: int
    bytes_data: int
    float_value: int
    int_tag: int | None = None  # sign and size, in place of object_size
    int_digits: int
    tuple_items: int
    list_items: int

    dict_used: int
    dict_version: int | None = None  # changes whenever the dict does, and is never the same for two dicts
    dict_keys: int
    dict_values: int
    keys_count: int
    keys_indices: int
    keys_slots: int | None = None
    keys_log2_slots: int  # where there is no keys_slots
    keys_kind: int | None = None  # where set, only kind 0 stores hashes
    values_items: int
    values_valid: int

    context_vars: int
    hamt_root: int
    var_name: int
    var_hash: int

    object_header: int  # a size
    object_type: int
    object_size: int
    type_name: int
    type_flags: int
    type_getattr: int
    type_basicsize: int
    type_itemsize: int
    type_dictoffset: int
    type_dict: int
    type_mro: int
    type_version: int
    type_shared_keys: int
    descriptor_member: int
    member_type: int
    member_offset: int
    flag_managed_dict: int | None = None  # bits of type_flags
    flag_inline_values: int | None = None
    managed_dict: int  # distances back from the object
    managed_values: int | None = None
    type_members: int
    member_size: int  # a size

    frame_locals: int
    frame_of_object: int | None = None  # from a frame object to its frame, where the two differ
    code_locals: int  # tuples of names
    code_cells: int | None = None
    code_free: int | None = None
    code_local_count: int
    cell_value: int
    function_code: int
    function_name: int  # the qualified one
    function_closure: int
    builtin_self: int
    builtin_method: int
    descriptor_method: int
    descriptor_owner: int
    method_name: int
    method_function: int  # this and the next are a bound method's
    method_self: int
    code_stack_size: int
    code_names: int  # the globals and attributes that it mentions
    code_handlers: int | None = None  # its exception table; without one, a frame has a stack of blocks
    frame_block_count: int
    frame_block_level: int  # of the first block: the depth of the value stack at its start
    block_size: int  # a size
    set_mask: int
    set_table: int
    set_used: int
    weak_object: int
    context_previous: int
    local_values: int  # in a threading.local: its dict by thread_local_key, or else its key in thread_dict
    holder_values: int  # where there is no thread_local_key

    generator_frame: int  # inline where there is a generator_state, else a pointer
    generator_state: int | None = None
    frame_state: int | None = None
    frame_executing: int | None = None  # a flag, in place of frame_state
    frame_generator: int  # this and the next exist where frame_executing does
    generator_running: int
    state_executing: int  # a lower state is suspended, or not started
    frame_stack_base: int | None = None
    frame_stack_top: int | None = None  # a pointer
    frame_stack_count: int  # where there is no frame_stack_top
    thread_task: int | None = None  # the asyncio task that runs
    thread_tasks: int | None = None  # the ring of all the thread's tasks
    future_callback: int
    task_past_future: int  # from the end of a Future's fields to a Task's coroutine
    exception_item_size: int

    # The garbage collector: see attach/c/walk/collector.h.
    interp_gc: int | None = None  # its state, inline
    gc_collecting: int
    gc_frame: int | None = None  # the frame that began the collection
    gc_callbacks: int
    gc_generations: int  # three of them, youngest first, each beginning with the head of its list
    gc_youngest: int | None = None  # a pointer to the first, which the incremental collector lacks
    gc_is_incremental: int | None = None  # set if its counts do not tell which generation is collected
    gc_stats: int  # inline where there is a gc_stats_size, else a pointer
    gc_stats_size: int | None = None
    gc_stats_block: int  # the size of what gc_stats points to
    generation_size: int
    generation_count: int
    object_gc_bits: int | None = None  # free-threaded builds, whose objects are in no lists
    flag_collected: int  # a bit of those, or of an object's link to the previous one
    state_suspended: int  # the least value of thread_attached while another thread has stopped the world
    main_stack: int | None = None  # the address at which the first thread's C stack ends, if frames have no anchors

    # These are known only once the target has imported a module: see attach/cpython/modules.py.
    task_coroutine: int | None = None
    task_name: int
    task_context: int
    task_node: int
    current_tasks: int  # addresses: a dict by loop, and a set of weak references
    all_tasks: int
    greenlet_vtable: int | None = None
    main_greenlet_vtable: int | None = None
    greenlet_state: int  # from the Python object to the C++ one, which has the next three
    greenlet_object: int
    greenlet_context: int
    greenlet_frame: int
    record_module: int
    record_offset: int | None = None
    borrowing: int | None = None  # set if the route may be in the frames of another task, which awaits this work
