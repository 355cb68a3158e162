"""Files from other profilers, as people save them."""

import gzip
import re
import struct
import subprocess
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci import programs
from ci.programs import PEERS
from stillframe import Profile, ProfileError
from stillframe.sampler.formats.limits import MAX_BYTES
from stillframe.sampler.formats.loading import load
from stillframe.sampler.formats.pprof import write_digest
from stillframe.sampler.formats.pprof.write import encode, message_class, serialize
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.conditions import Condition, Conditions
from tests.harness import TARGETS, go_pprof, interpreter, made_profile, report, require, stillframe, times_of, tool

FOLDED = "main;read a file;parse 3\nmain;计算 4\n"


def test_gos_own_profiles_give_the_figures_that_its_pprof_gives(tmp_path):
    subprocess.run([require(programs.go(), "Go"), "run", TARGETS / "profiled.go"], cwd=tmp_path, check=True)
    (tmp_path / "plain").write_bytes(gzip.decompress((tmp_path / "cpu.pprof").read_bytes()))
    for name, kind, unit in ("cpu.pprof", "cpu", "ns"), ("plain", "cpu", "ns"), ("heap.pprof", "inuse_space", "B"):
        top = go_pprof("-top", f"-unit={unit}", "-nodefraction=0", tmp_path / name)
        rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(\S+)", top, re.M)
        found = report(tmp_path / name)
        ours = {function: times for function, times in times_of(found["groups"][0]).items() if times[1]}
        assert found["type"] == kind and "main.spin" in ours
        assert ours == {function: (int(own), int(total)) for own, total, function in rows}
    assert report(tmp_path / "cpu.pprof", "--by", "tenant")["groups"][0]["label"] == "acme"


@pytest.mark.parametrize("peer", ["py-spy", "Austin", "CPython"])
def test_a_peers_text_is_read_with_its_functions_and_files(start, tmp_path, peer):
    require(programs.peers(), "py-spy and Austin")
    pid, path = start(interpreter("3.15" if peer == "CPython" else "3.12"), "busy.py").pid, tmp_path / "p"
    commands = {
        "py-spy": [f"{PEERS}/bin/py-spy record --pid {pid} -d 1 --threads --format raw -o {path}"],
        "Austin": [
            f"{PEERS}/austin -i 10ms -x 1 -o {path}.mojo -p {pid}",
            f"{PEERS}/bin/mojo2austin {path}.mojo {path}",
        ],
        "CPython": [f"{interpreter('3.15')} -m profiling.sampling attach -d 1 --collapsed -o {path} {pid}"],
    }
    for command in commands[peer]:
        subprocess.run(command.split(), capture_output=True)
    found = report(path)
    hottest = found["groups"][0]["functions"][0]
    assert hottest["function"] == "spin" and hottest["file"].endswith("busy.py")
    assert hottest["self"] > 0.9 * found["total"] > 0
    assert found["type"] == ("wall" if peer == "Austin" else "samples")


@pytest.mark.parametrize(
    "data",
    [
        FOLDED.encode(),
        FOLDED.replace("\n", "\r\n").encode("utf-8-sig"),
        FOLDED.replace("\n", "\r").encode(),
        FOLDED.rstrip().encode(),
        ("# taken on Monday\n\n" + FOLDED.replace("\n", "  \n\n")).encode(),
        FOLDED.replace(" 3", "\t3.0").encode(),
        gzip.compress(FOLDED.encode(), mtime=0),
    ],
)
def test_folded_text_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "p.txt").write_bytes(data)
    stacks = {tuple(x.function for x in each.stack): each.values for each in Profile.load(tmp_path / "p.txt").samples()}
    assert stacks == {("parse", "read a file", "main"): (3,), ("计算", "main"): (4,)}


@pytest.fixture(scope="module")
def pprof(tmp_path_factory):
    path = tmp_path_factory.mktemp("pprof") / "p.pb.gz"
    made_profile([(f"main;work{n}", n, {"n": str(n)}) for n in range(1, 9)]).write(path)
    return path


def test_a_bad_file_is_refused_with_its_cause(tmp_path, pprof):
    whole = pprof.read_bytes()
    causes = {
        b"": "empty",
        whole[:-20]: "cut off",
        gzip.decompress(whole)[:-9]: "damaged or cut off",
        whole[:-8] + bytes(8): "gzip data is damaged",
        b"main;work 3\nmain;wo": "line 2 ends in 'main;wo'",
        b"main 1.234\n": "not in a whole count",
        b"\x7fELF\x02\x01\x01\0": "neither pprof nor folded",
        b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + b"\4\0": "dump --core",
        b'{"shared": {}}': "made for a viewer",
        FOLDED.encode("utf-16"): "UTF-16",
    }
    for data, cause in causes.items():
        (tmp_path / "p").write_bytes(data)
        with pytest.raises(ProfileError, match=cause):
            Profile.load(tmp_path / "p")
    with open(tmp_path / "p", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "over 1 GiB" in stillframe("report", tmp_path / "p", status=1).stderr
    assert "No such file" in stillframe("report", tmp_path / "q", status=1).stderr


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_pprof_is_refused_or_read_and_never_crashes(pprof, damage):
    data = bytearray(gzip.decompress(pprof.read_bytes()))
    for at, byte in damage:
        data[at % len(data)] = byte
    (path := pprof.with_name("damaged")).write_bytes(data)
    with suppress(ProfileError):
        profile = Profile.load(path)
        assert sum(each.total for each in profile.group_by("n").values()) == profile.total
        assert profile.text("html")


def test_an_older_format_names_its_converter(tmp_path):
    for data in (
        struct.pack("<13Q", 0, 3, 0, 10_000, 0, 1, 1, 0x400000, 0, 1, 0, 0, 0),
        struct.pack(">5I", 0, 3, 0, 10_000, 0),
        b"heap profile: 1: 8 [2: 16] @ heap/1048576\n1: 8 [2: 16] @ 0x40 0x41\n",
        b"--- contention:\ncycles/second=1\n",
        gzip.compress(b"goroutine profile: total 1\n1 @ 0x40\n"),
    ):
        (tmp_path / "p").write_bytes(data)
        with pytest.raises(ProfileError, match="go tool pprof -proto"):
            Profile.load(tmp_path / "p")


def test_what_is_past_the_limits_is_refused_in_little_memory(tmp_path, pprof):
    packer = zlib.compressobj(wbits=31)
    parts = [gzip.decompress(pprof.read_bytes()), *[b"\x12\x00" * (1 << 19)] * 60]
    (tmp_path / "bomb").write_bytes(b"".join(map(packer.compress, parts)) + packer.flush())
    little = [tool("prlimit"), f"--data={200 << 20}"]
    assert "over 300 times its size" in stillframe("report", tmp_path / "bomb", status=1, prefix=little).stderr
    (tmp_path / "deep").write_text("f;" * 100_001 + "g 1\n")
    assert "over 100,000 frames" in stillframe("report", tmp_path / "deep", status=1).stderr
    (tmp_path / "large").write_text(f"f {2**62}\n" * 2)
    assert (
        "past the limit of 2^63"
        in stillframe("report", tmp_path / "large", "-o", tmp_path / "o.pb.gz", status=1).stderr
    )
    with pytest.raises(ProfileError, match=r"past 2\^63"):
        Profile.load(tmp_path / "large").write(tmp_path / "o.pb.gz")


@pytest.mark.parametrize(("unit", "shown"), [("μs", "1.50 s"), ("Milliseconds", "1,500 s"), ("kB", "1.43 GiB")])
def test_any_unit_of_time_or_size_is_scaled(tmp_path, unit, shown):
    profile = Profile([("work", unit)])
    profile.add([("f", "a.py", 1)], [1_500_000])
    profile.write(tmp_path / "p.pb.gz")
    assert stillframe("report", tmp_path / "p.pb.gz").stdout.startswith(f"{shown} of work\n")


_LABELS = st.dictionaries(
    st.sampled_from(["trace_id", "endpoint", "tenant", "\x08"]), st.sampled_from(["", "a", "é\udcff"])
)
_SAMPLES = st.tuples(
    st.lists(st.integers(0, 199), min_size=1, max_size=5), st.sampled_from([0, 8, 16, 26, -1, 2**40]), _LABELS
)


@given(st.lists(_SAMPLES, max_size=8), st.sets(st.sampled_from(["trace_id", "tenant"])), st.booleans(), st.booleans())
def test_the_digest_the_columns_and_the_rows_of_a_file_say_the_same(pprof, samples, kept, is_filtered, is_deep):
    profile = Profile([("samples", "count"), ("cpu", "nanoseconds")])
    for frames, value, labels in [*(([n], 1, {}) for n in range(200)), *samples, ([150] * 400 * is_deep + [1], 1, {})]:
        profile.add([(f"f{n % 7}", "a.py", n) for n in frames], (value, value), labels)
    irregular = message_class().FromString(serialize(profile._data))
    irregular.sample.add(value=[0, 0])  # it has no stack
    found = []
    for data in write_digest.encode(profile._data), encode(profile._data), irregular.SerializeToString():
        (path := pprof.with_name("one")).write_bytes(data)
        sieve = Sieve(
            Conditions(Condition("endpoint", "=", each) for each in ["a", ""] * is_filtered),
            kept.__contains__,
            has_lines=False,
        )
        read = Profile._of(load(str(path), sieve))
        sums = {(each.stack, frozenset(each.labels.items())): each.values for each in read.samples()}
        found.append((sums, sieve.sums, sieve.keys, sieve.unseen))
    assert found[0] == found[1] == found[2] and found[0][1]["cpu"] == profile.total
    assert read.total == (
        profile.filter(endpoint="a").total + profile.filter(endpoint="").total if is_filtered else profile.total
    )
