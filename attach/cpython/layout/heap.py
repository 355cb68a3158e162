"""The further facts about a CPython build that give its objects' sizes and all their references."""

from stillframe.attach.cpython.layout import Version, table_of
from stillframe.attach.cpython.layout.fields import Layout


class HeapLayout(Layout):
    """Only the search for holders needs these fields, so the helper and the probe are not sent them."""

    def __init__(self, layout: Layout, version: Version) -> None:
        super().__init__(vars(layout) | table_of(version)["heap"])

    object_references: int  # in a free-threaded build, those of the thread that owns the object
    object_shared_references: int | None = None  # and those of the other threads
    shared_references_shift: int
    gc_header: int  # a size, which lies before each object that the collector can track
    flag_preheader: int | None = None  # bits of type_flags: two more words lie before the object

    str_utf8: int
    str_utf8_length: int
    list_allocated: int
    bytearray_allocated: int
    bytearray_items: int
    bytearray_header: int  # a size, where its buffer is that of a bytes object
    set_small_table: int
    keys_references: int
    keys_usable: int
    values_capacity: int | None = None
    values_embedded: int

    type_base: int
    type_bases: int
    type_subclasses: int
    type_weaklistoffset: int
    function_globals: int
    function_defaults: int
    function_keyword_defaults: int
    function_annotations: int
    function_doc: int
    code_constants: int
    code_flags: int
    code_bytes: int | None = None  # where the bytecode is an object of its own
    frame_object_previous: int
    weak_callback: int
    var_default: int

    deque_first_block: int
    deque_first_index: int
    deque_block_size: int  # a block has a link to the previous one, its items, and a link to the next
    array_items: int
    array_allocated: int
    array_format: int
    format_itemsize: int
    queue_items: int | None = None  # of a SimpleQueue that does not keep a list
    queue_allocated: int
    cache_entries: int  # the dict of an lru_cache
    link_result: int  # the values of that dict are links, if the cache has a maximum size
    local_dicts: int  # a threading.local's dict that has each thread's dict of values
