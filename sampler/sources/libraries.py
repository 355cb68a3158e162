"""The ELF images that a process has loaded, as a profile lists them."""

from stillframe.attach.process.images import loaded_code
from stillframe.attach.process.procfs import Process
from stillframe.sampler.model.data import Library


def libraries_of(process: Process) -> list[Library]:
    return [Library(each.path, each.start, each.end, each.offset, build_id) for each, build_id in loaded_code(process)]
