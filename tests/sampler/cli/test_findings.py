"""What the summary, `report` and `diff` print of native frames and the collector."""

import json
import re

import pytest

from stillframe.attach.cpython.stacks import COLLECTING, NATIVE_GAP
from stillframe.sampler.cli.display.summary import summarize
from stillframe.sampler.model.frames import Category, category_of
from stillframe.sampler.model.native import abbreviated
from stillframe.sampler.sources.origin import NATIVE, SHUTDOWN
from tests.harness import stillframe
from tests.sampler.native_profiles import ARROW, KERNEL, ZLIB, job, native, profile_of, python

COLLECTOR = "  garbage collection: 20.0% of the CPU time, 100% of it set off in tidy (app.py)\n"
ENDS = "unwinding ended for 90 in libblas.so, 10 in [generated code]\n"


def test_the_summary_tells_of_the_collector_and_of_incomplete_stacks():
    summary = summarize(job()._data)
    assert COLLECTOR in summary and f"  native stacks: 100 of 1000 incomplete (10.0%); {ENDS}" in summary
    assert re.search(r"30.0%  libz.so.1\+0x1a00 +under pack \(app.py:7\)\n", summary)
    assert "ScalarBinary<…>::Exec(…) (libarrow.so.2100)  under query" in summary
    assert "10.0%  worker (libarrow.so.2100)\n" in summary


@pytest.mark.parametrize("count", [5, 6])
def test_the_collector_is_mentioned_over_five_percent_and_counted_once(count):
    nested = [python("main"), COLLECTING, python("__del__"), COLLECTING]
    summary = summarize(profile_of([(nested, count), ([python("main")], 100 - count)])._data)
    assert ("garbage collection: 6.0% of the CPU time, 100% of it set off in main" in summary) == (count == 6)
    assert summary.count("garbage collection:") == (count == 6) and "native" not in summary


def test_collections_outside_any_python_function_are_blamed_on_what_the_interpreter_was_doing():
    ending = [SHUTDOWN.frame, native("Py_FinalizeEx", ZLIB, 0x1000), COLLECTING]
    summary = summarize(profile_of([(ending, 9), ([python("main"), COLLECTING], 1)])._data)
    assert "90% of it set off in [interpreter shutdown]\n" in summary


def test_the_summarys_labels_line_up_after_long_names():
    frames = python("f"), python("a_name_that_is_much_longer_than_the_column_ever_was"), native(KERNEL, ARROW, 0x1000)
    frames += (native("loads", "/site-packages/orjson.cpython-313t-x86_64-linux-gnu.so", 0x1000),)
    summary = summarize(profile_of([([frame], 1, {"tenant": str(at)}) for at, frame in enumerate(frames)])._data)
    columns = [line.index("tenant=") for line in summary.splitlines() if "tenant=" in line]
    assert columns == columns[:1] * 3 and "loads (orjson.*.so)" in summary


def test_a_report_works_them_out_for_the_chosen_samples_of_all_files(tmp_path):
    job().write(path := tmp_path / "p.pb.gz")
    said = stillframe("report", path, path, "--where", "endpoint=/b").stdout
    assert "native stacks: 200 of 600 incomplete (33.3%); unwinding ended for 180 in libblas.so" in said
    assert "garbage collection" not in said and "  dgemm_kernel (libblas.so)\n" in said
    said = stillframe("report", path, "--where", "endpoint=/a", "--lines").stdout
    assert "native stacks: 0 of 600 incomplete (0.0%)\n" in said and "garbage collection: 33.3%" in said
    assert "3.00 s  50.0%  libz.so.1+0x1a00\n" in said and "pack (/srv/app.py:8)" in said


def test_a_diff_follows_a_native_function_into_another_build(tmp_path):
    job().write(tmp_path / "before.pb.gz")
    job(packing=2, build_id="0bad").write(tmp_path / "after.pb.gz")
    (group,) = json.loads(stillframe("diff", "before.pb.gz", "after.pb.gz", "--json", cwd=tmp_path).stdout)["groups"]
    grown, by_name = group["functions"][0], {each["function"]: each for each in group["functions"]}
    assert (grown["file"], grown["native"], grown["status"]) == (ZLIB, True, None)
    assert (grown["self"]["before"], grown["self"]["after"]) == (3e9, 6e9) and "native" not in by_name["main"]


@pytest.mark.parametrize("order", [("plain", "native"), ("native", "plain")])
def test_native_frames_on_only_one_side_of_a_diff_are_no_change(tmp_path, order):
    main, inner, below = python("main"), python("key"), native("deflate", ZLIB, 0x1000)
    stacks = {
        "plain": [[main], [main, inner], [main, COLLECTING], [NATIVE.frame], [NATIVE.frame, COLLECTING]],
        "native": [
            [main, below],
            [main, below, inner, NATIVE_GAP],
            [main, COLLECTING, below],
            [below],
            [below, COLLECTING],
        ],
    }
    for name, each in stacks.items():
        profile_of([(stack, 500) for stack in each]).write(tmp_path / f"{name}.pb.gz")
    flags = *(f"{name}.pb.gz" for name in order), "--threshold", "1%"
    (group,) = json.loads(stillframe("diff", *flags, "--json", cwd=tmp_path).stdout)["groups"]
    changes = {each["function"]: each["total"]["after"] - each["total"]["before"] for each in group["functions"]}
    assert changes == {"main": 0, "key": 0, "[garbage collection]": 0, "[native]": 0}
    side = "before" if order[0] == "native" else "after"
    assert f"Only {side} has native frames" in stillframe("diff", *flags, "-o", "d.html", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "width", "short"),
    [
        (KERNEL, len(KERNEL), KERNEL),
        (KERNEL, 60, "arrow::compute::internal::ScalarBinary<…>::Exec(…)"),
        (KERNEL, 25, "…ScalarBinary<…>::Exec(…)"),
        ("ns::Stream<char, long>::operator<<(int, int)", 30, "ns::Stream<…>::operator<<(…)"),
        ("ns::Less<int, int, int>::operator()()", 30, "ns::Less<…>::operator()()"),
        ("<Vec<serde_json::Value> as Drop>::drop", 30, "<Vec<…> as Drop>::drop"),
        ("_multiarray_umath.cpython-313.so+0x1a2b", 20, "…ython-313.so+0x1a2b"),
        ("a_long_name_of_a_c_function", 12, "a_long_name…"),
        ("><" * 50_000, 3, "><…"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_a_long_native_name_keeps_what_tells_it_from_others(name, width, short):
    assert abbreviated(name, width) == short


@pytest.mark.parametrize("file", ["/srv/app/fast.so", "/srv/libz.so.1.3", "/venv/site-packages/a.cpython-313.so"])
def test_a_library_is_never_the_applications_python(file):
    assert category_of("f", file, True) == Category.NATIVE and category_of("f", file, False) != Category.APPLICATION
