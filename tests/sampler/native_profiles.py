"""Profiles with native frames and collections, made by hand so that their shares are known exactly."""

from stillframe import Frame, Profile
from stillframe.attach.cpython.stacks import COLLECTING, GENERATED, NATIVE_GAP, Native

ZLIB, BLAS, ARROW = "/usr/lib/libz.so.1", "/venv/site-packages/numpy.libs/libblas.so", "/srv/libarrow.so.2100"
KERNEL = (
    "arrow::compute::internal::ScalarBinary<arrow::Int64Type, std::pair<long, std::vector<long, std::allocator<long>>>"
    ", arrow::compute::internal::Add>::Exec(arrow::compute::KernelContext*, arrow::compute::ExecSpan const&)"
)


def native(function, library, address, build_id="00c0ffee"):
    return Frame(function, library, native=Native(address, 0x1040, 0x90000, 0x40, build_id))


def python(function, line=1):
    return Frame(function, "/srv/app.py", line)


def profile_of(samples):
    """A CPU profile at 100 Hz, from frames that are outermost first, a count, and labels."""
    profile = Profile([("samples", "count"), ("cpu", "nanoseconds")])
    for frames, count, *labels in samples:
        profile.add(frames[::-1], (count, count * 10**7), *labels)
    profile._data.duration, profile._data.period = 10 * 10**9, 10**7
    return profile


def job(packing=1, build_id="00c0ffee"):
    """1,000 samples, if `packing` is 1."""
    main, start = python("main"), native("start_thread", "/lib/libc.so.6", 0x2000, "")
    pack = [main, python("pack", 7), native("deflate", ZLIB, 0x1100, build_id)]
    kernel = native(KERNEL, ARROW, 0x5000)
    a, b = {"endpoint": "/a"}, {"endpoint": "/b"}
    return profile_of(
        [
            *(([*pack, native("libz.so.1+0x1a00", ZLIB, 0x1A00 + n, build_id)], packing, a) for n in range(300)),
            ([main, python("pack", 8)], 100, a),
            ([main, python("query"), kernel], 100, b),
            ([main, python("query"), kernel, python("callback")], 100, b),
            ([main, python("solve"), NATIVE_GAP, native("dgemm_kernel", BLAS, 0x3000)], 90, b),
            ([main, python("solve"), NATIVE_GAP, GENERATED], 10, b),
            ([main, python("tidy"), native("list_append", "/opt/bin/python3", 0x4000), COLLECTING], 200, a),
            ([start, native("worker", ARROW, 0x6000)], 100),
        ]
    )


def sums_of(profile):
    return {(each.stack, frozenset(each.labels.items())): each.values for each in profile.samples()}
