"""The lines that tell of the garbage collector's share, and of native stacks that are incomplete."""

from collections.abc import Iterator

from stillframe.sampler.cli.display.tables import quantity_of, share, short_name_of
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.findings import Findings
from stillframe.sampler.model.frames import file_names
from stillframe.sampler.model.text import shortened

_NOTABLE_SHARE = 0.05
_LIBRARIES = 3
_WIDTH = 48


def lines_of(findings: Findings, profile: ProfileData) -> Iterator[str]:
    """`profile` gives only the name of the main value, and the files that a name must differ from."""
    if findings.collecting > _NOTABLE_SHARE * findings.total > 0:
        line = f"garbage collection: {share(findings.collecting, findings.total)} of the {quantity_of(profile)}"
        for function, amount in findings.triggers.most_common(1):
            name = short_name_of(function, _WIDTH, file_names({function.file, *profile.python_files()}))
            line += f", {amount / findings.collecting:.0%} of it set off in {name}"
        yield line
    if findings.has_native:
        incomplete, stacks = findings.incomplete, findings.stacks
        line = f"native stacks: {incomplete} of {stacks} incomplete ({share(incomplete, stacks)})"
        ends = [f"{count} in {shortened(name, _WIDTH)}" for name, count in (+findings.ends).most_common(_LIBRARIES)]
        yield line + f"; unwinding ended for {', '.join(ends)}" * bool(ends)
