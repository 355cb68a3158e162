"""Native frames in every format."""

import json
import os
import re
import shutil
import subprocess

import pytest

from stillframe import Frame, Profile
from stillframe.attach.cpython.stacks import Native
from stillframe.sampler.formats import otlp
from stillframe.sampler.formats.loading import load
from stillframe.sampler.formats.pprof import read, read_digest, write_digest
from stillframe.sampler.formats.pprof.write import encode, message_class, serialize
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model import transform
from tests.harness import go_pprof, tool
from tests.sampler.native_profiles import BLAS, ZLIB, job, native, profile_of, python, sums_of


@pytest.mark.parametrize("way", ["digest", "columns", "rows"])
def test_each_way_of_reading_gives_native_frames_back(way, tmp_path, monkeypatch):
    profile, path = job(), tmp_path / "p"
    path.write_bytes((write_digest.encode if way == "digest" else encode)(profile._data))
    if way == "rows":
        monkeypatch.setattr(read, "columns_of", lambda *_: None)
    assert sums_of(Profile.load(path)) == sums_of(profile)

    answers, answer = [], read_digest._decode
    monkeypatch.setattr(read_digest, "_decode", lambda *given: answers.append(answer(*given)) or answers[-1])
    by_function = Profile._of(load(str(path), Sieve(has_lines=False)))
    assert [*map(bool, answers)] == [True] * (way == "digest")
    frames = {frame for each in by_function.samples() for frame in each.stack if frame.native}
    expected = Profile._of(transform.without_addresses(profile._data))
    assert frames == {frame for each in expected.samples() for frame in each.stack if frame.native}
    assert {native("libz.so.1+0x1a00", ZLIB, 0x1A00), native("deflate", ZLIB, 0)} < frames and len(frames) == 7


def test_merging_filtering_and_root_labels_keep_frames_native(tmp_path):
    profile = job()
    profile.merge(profile).filter(endpoint="/b").write(tmp_path / "p.pb.gz", root_labels=["endpoint"])
    found = {each.stack[:-1]: each.values[0] for each in Profile.load(tmp_path / "p.pb.gz").samples()}
    assert found == {each.stack: 2 * each.values[0] for each in profile.filter(endpoint="/b").samples()}


def test_another_producers_frames_are_not_native_for_having_addresses(tmp_path):
    message = message_class().FromString(serialize(job()._data))
    del message.comment[:]
    (tmp_path / "p.pb").write_bytes(message.SerializeToString())
    assert not any(frame.native for each in Profile.load(tmp_path / "p.pb").samples() for frame in each.stack)


SOURCE = """
static int hidden_work(int n) { return n * n + 3; }
int entry(int n) { return hidden_work(n) + 1; }
"""


def run(program, *words, **options):
    return subprocess.run([tool(program), *words], capture_output=True, text=True, check=True, **options).stdout


@pytest.mark.parametrize("build_id", ["5f" * 20, ""], ids=["in its place", "by PPROF_BINARY_PATH"])
def test_go_pprof_names_a_frame_once_it_has_the_unstripped_library(tmp_path, build_id):
    """Go's own pprof reads no build ids, so it takes a file from PPROF_BINARY_PATH only for a mapping that has none."""
    (debug := tmp_path / "debug").mkdir()
    whole, library, path = debug / "libwork.so", tmp_path / "libwork.so", tmp_path / "p.pb.gz"
    # As in what lld links, the code begins inside a page, and its addresses are not its positions in the file.
    linking = f"-Wl,--build-id={'0x' + build_id if build_id else 'none'},--section-start=.init=0x200140"
    run("gcc", "-g", "-shared", "-fPIC", linking, "-xc", "-", "-o", whole, input=SOURCE)
    run("strip", "-o", library, whole)
    starts = {name: int(address, 16) for address, name in re.findall(r"(\w+) [tT] (\w+)", run("nm", whole))}
    segment = re.search(r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) R E", run("readelf", "-lW", library))
    offset, start, size = (int(each, 16) for each in segment.groups())
    assert start % 4096 and start != offset
    unnamed = f"libwork.so+{starts['hidden_work']:#x}"
    frames = [
        Frame(name, str(library), native=Native(starts[symbol] + 5, start, start + size, offset, build_id))
        for name, symbol in (("our_name_for_entry", "entry"), (unnamed, "hidden_work"))
    ]
    profile_of([([python("main"), *frames], 7)]).write(path)
    assert go_pprof("-traces", path).split()[-4:-1] == [unnamed, "our_name_for_entry", "main"]

    if build_id:
        shutil.copy(whole, library)
    variables = os.environ | ({} if build_id else {"PPROF_BINARY_PATH": str(debug)})
    go_pprof("-proto", f"-output={tmp_path}/named.pb.gz", path, env=variables)
    (sample,) = Profile.load(tmp_path / "named.pb.gz").samples()
    assert [each.function for each in sample.stack] == ["hidden_work", "our_name_for_entry", "main"]
    assert [each.native and each.native.address for each in sample.stack] == [
        *(each.native.address for each in frames[::-1]),
        None,
    ]


def test_otlp_has_mappings_addresses_build_ids_and_frame_types():
    tables = otlp.ExportProfilesServiceRequest.FromString(otlp.encode(job()._data)).dictionary
    strings, found = tables.string_table, {}

    def attributes(owner):
        chosen = (tables.attribute_table[at] for at in owner.attribute_indices)
        return {strings[each.key_strindex]: each.value.string_value for each in chosen}

    for location in tables.location_table[1:]:
        mapping = tables.mapping_table[location.mapping_index]
        segment = strings[mapping.filename_strindex], mapping.memory_start, mapping.memory_limit, mapping.file_offset
        name = strings[tables.function_table[location.lines[0].function_index].name_strindex]
        found[name] = location.address, segment, attributes(location) | attributes(mapping)
    of_native = {"profile.frame.type": "native"}
    with_id = of_native | {"process.executable.build_id.gnu": "00c0ffee"}
    assert found["dgemm_kernel"] == (0x3000, (BLAS, 0x1040, 0x90000, 0x40), with_id)
    assert found["start_thread"][2] == of_native and not tables.mapping_table[0].ByteSize()
    assert found["main"] == (0, ("", 0, 0, 0), {"profile.frame.type": "cpython"})
    assert found["[garbage collection]"][2] == {}


def test_text_formats_count_a_functions_addresses_as_one_and_name_its_library():
    profile = job(build_id="not hex")
    assert ";pack (/srv/app.py:7);deflate (libz.so.1);libz.so.1+0x1a00 (libz.so.1) 300\n" in profile.text("folded")
    frames = json.loads(profile.text("speedscope"))["shared"]["frames"]
    assert frames.count({"name": "libz.so.1+0x1a00", "file": ZLIB}) == 1

    gecko = json.loads(profile.text("gecko"))
    (thread,), categories = gecko["threads"], gecko["meta"]["categories"]
    frames = [(thread["stringTable"][row[0]], categories[row[6]]["name"]) for row in thread["frameTable"]["data"]]
    for frame in "libz.so.1+0x1a00 (in libz.so.1)", "dgemm_kernel (in libblas.so)", "[missing native frames]":
        assert frames.count((frame, "Native")) == 1
    assert ("[garbage collection]", "Garbage collection") in frames
    assert {each["path"]: each["codeId"] for each in gecko["libs"]}[BLAS] == "00c0ffee"
