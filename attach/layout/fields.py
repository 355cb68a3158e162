"""Every fact about a CPython build that the engines use."""


class Layout:
    """`a_b` is the offset of field b in struct a, unless noted. None: this build has no such thing."""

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

    # The C library's thread descriptor, which a pthread_t points to.
    pthread_tid: int
    pthread_cleanup: int | None = None

    runtime_interpreters: int
    runtime_gil: int | None = None  # the one GIL, inline
    interp_gil: int | None = None  # or a pointer to each interpreter's
    interp_next: int
    interp_id: int
    interp_threads: int
    interp_modules: int | None = None
    gil_holder: int
    gil_locked: int
    gil_switches: int
    gil_size: int

    thread_next: int
    thread_interp: int
    thread_serial: int
    thread_pthread: int
    thread_bound: int  # positive once the state's own thread has taken it
    thread_context: int | None = None
    thread_attached: int | None = None  # free-threaded builds: 1 while it may run Python
    thread_frame: int
    thread_cframe: int | None = None
    thread_root_cframe: int
    cframe_frame: int | None = None  # where set, takes the place of thread_frame
    cframe_previous: int

    frame_previous: int
    frame_code: int
    frame_instruction: int
    frame_lasti: int | None = None  # where set, an index in place of frame_instruction
    lasti_unit: int  # bytes
    frame_owner: int | None = None
    owner_generator: int | None = None  # a value of the owner
    owner_shim: int | None = None  # from this value up, a frame is the evaluation loop's own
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
    line_format: int  # the minor version that introduced it

    str_length: int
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

    object_header: int  # a size
    object_type: int
    object_size: int
    type_name: int
    type_flags: int
    type_basicsize: int
    type_itemsize: int
    type_dictoffset: int
    type_dict: int
    type_mro: int
    type_shared_keys: int
    descriptor_member: int
    member_type: int
    member_offset: int
    flag_managed_dict: int | None = None  # bits of type_flags
    flag_inline_values: int | None = None
    managed_dict: int  # distances back from the object
    managed_values: int | None = None
