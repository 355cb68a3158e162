"""The program and the shared libraries that a process has loaded."""

from collections.abc import Iterator
from contextlib import suppress

from stillframe.attach.errors import TornRead
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Snapshot
from stillframe.attach.process.view import Mapping, ProcessView


def loaded_code(process: ProcessView) -> Iterator[tuple[Mapping, str]]:
    """Each executable mapping of a file, with the build id of the image as it is loaded."""
    memory, headers = process.memory(), {}
    for mapping in process.file_mappings():
        if mapping.offset == 0:
            headers[mapping.path] = mapping.start
        if mapping.is_executable:
            build_id = ""
            with suppress(TornRead):
                build_id = Image(Snapshot(memory), headers.get(mapping.path, 0)).build_id()
            yield mapping, build_id
