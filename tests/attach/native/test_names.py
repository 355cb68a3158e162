"""A function has one short name, and no symbol can make the demangler crash, hang or exhaust memory."""

import re
import string
import sys

import pycxxfilt

from stillframe.attach.native.names import cpp, readable
from tests.attach.native.binutils import real_names, run

NAMES = {
    "sort.isra.0.cold": "sort",
    "sort.constprop.0.lto_priv.12": "sort",
    "sort.part.1.llvm.123": "sort",
    "memcpy@@GLIBC_2.14": "memcpy",
    "runtime.mallocgc": "runtime.mallocgc",
    ".cold": ".cold",
    "_Zebra": "_Zebra",
    "_Read": "_Read",
    # C++
    "_ZNK5arrow5Array8ToStringB5cxx11Ev.cold": "arrow::Array::ToString",
    "_ZN5arrow14NumericBuilderINS_9Int64TypeEE10AppendNullEv": "arrow::NumericBuilder<Int64Type>::AppendNull",
    "_ZL10quicksort_IN3npy10double_tagEdEiPT0_l": "quicksort_<double_tag, double>",
    "_Z3fooISt6vectorIiSaIiEES2_EvT_T0_": "foo<...>",
    "_ZN12_GLOBAL__N_13Foo3runEPFviE": "Foo::run",
    "_ZZNK3Foo3runEiENKUliE_clEi": "Foo::run::'lambda'::operator()",
    "_ZNSt17_Function_handlerIFivEFlvEE3runEv": "std::_Function_handler<int, long>::run",
    "_ZN3FoolsEi": "Foo::operator<<",
    "_ZN3FooltIiEEbT_": "Foo::operator<<int>",
    "_ZN3FooptEv": "Foo::operator->",
    "_ZNK3FoocvmEv": "Foo::operator unsigned long",
    "_Znwm": "operator new",
    "_ZThn8_N3FooD1Ev": "non-virtual thunk to Foo::~Foo",
    "_Z3fooILi1EENSt9enable_ifIXltT_Li2EEvE4typeEv": "foo<1>",
    "_ZN9pocketfft6detail6T_dct1IfEC2Em": "pocketfft::detail::T_dct1<float>::T_dct1",
    "_ZN6N_SSE414MAT_MUL_SIMPLEERKNS_1XE": "N_SSE4::MAT_MUL_SIMPLE",
    # Rust
    "_ZN4core3fmt5write17h0123456789abcdefE.llvm.42": "core::fmt::write",
    "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE": "core::ptr::drop_in_place<String>",
    "_ZN35_$LT$a..B$u20$as$u20$core..Drop$GT$4drop17h0123456789abcdefE": "<a::B as core::Drop>::drop",
    "_RNvXsd_NtNtCsgEmfK2I1SDS_4core5alloc6layoutNtB5_11LayoutErrorNtNtB9_3fmt5Debug3fmt": (
        "<core::alloc::layout::LayoutError as core::fmt::Debug>::fmt"
    ),
    "_RNCINvMC1aNtB5_3Foo3runRShKb1_E0": "a::Foo::run<&[u8], true>::{closure#0}",
    "_RNvC1au8gdel_5qa": "a::gödel",
    # Cython, in the module `algos`
    "__pyx_pw_6pandas_5_libs_5algos_13groupsort_indexer": "pandas._libs.algos.groupsort_indexer",
    "__pyx_fuse_1_0__pyx_f_6pandas_5_libs_5algos_kth_smallest_c": "pandas._libs.algos.kth_smallest_c",
    "__pyx_pf_5algos_8Infinity_2__le__": "algos.Infinity.__le__",
    "__pyx_pf_5algos_8Infinity_9__getitem__": "algos.Infinity.__getitem__",
    "__pyx_pw_5algos_5group_sum": "algos.group_sum",
    "__pyx_gb_5algos_4walk_2generator": "algos.walk.generator",
    "_ZL26__pyx_pw_5algos_5Table_1atP7_object.lto_priv.0": "algos.Table.at",
    "__pyx_pf_5algos_4rank_1d": "__pyx_pf_5algos_4rank_1d",  # `rank_1d`, or `d` inside `rank`
    "__pyx_pw___pyx_array_1__reduce_cython__": "__pyx_pw___pyx_array_1__reduce_cython__",
}


def test_names_are_made_readable():
    assert {symbol: readable(symbol, "algos") for symbol in NAMES} == NAMES


def path_of(name):
    """Without what is in brackets."""
    name = name.replace("->", "").replace("::<", "<")
    while name != (name := re.sub(r"(?<=[\w}])<[^<>]*>|<([^<>]*)>", r"\1", name)):
        pass
    return name


def test_hiding_the_back_references_of_real_cpp_names_changes_only_their_arguments():
    pairs = [(cpp.demangle(name), cpp.shorten(pycxxfilt.demangle(name))) for name in real_names("_Z") if name[2] != "G"]
    assert sum(ours is None for ours, _ in pairs) < len(pairs) / 100
    assert [(ours, whole) for ours, whole in pairs if ours and path_of(ours) != path_of(whole)] == []
    assert max(len(ours or "") for ours, _ in pairs) < 200


def test_real_rust_names_agree_with_llvm():
    """The function pointers and trait objects for which some methods are implemented have less detail in ours."""
    names = [name for name in real_names("_R")[::5] if not re.search(r"dyn |fn\(", pycxxfilt.demangle(name))]
    assert len(names) > 1000
    assert [path_of(readable(name)) for name in names] == [path_of(pycxxfilt.demangle(name)) for name in names]


def test_real_cython_names_are_decoded():
    names = [readable(name, "loop") for name in real_names("__pyx_") if re.match(r"__pyx_(f|pf|pw|gb)_6uvloop", name)]
    assert sum(name.startswith("uvloop.loop.") for name in names) > 0.95 * len(names)
    assert "uvloop.loop.Loop.run_forever" in names


def base(number, digits):
    return (base(number // len(digits), digits) if number >= len(digits) else "") + digits[number % len(digits)]


def rust_doubling(levels):
    """Each tuple has the one before it twice."""
    text, last = "INvC1a1fTuuE", 8
    for _ in range(levels):
        reference = f"B{base(last - 1, string.digits + string.ascii_letters)}_"
        text, last = f"{text}T{reference * 2}E", len(text)
    return f"_R{text}E"


def cpp_doubling(levels, padding=""):
    references = (f"S{padding}{base(level, string.digits + string.ascii_uppercase)}_" for level in range(levels))
    return "_Z1f1AIiE" + "".join(f"S_I{each}{each}E" for each in references)


def test_no_name_exhausts_memory_time_or_a_small_stack():
    assert (
        min(len(pycxxfilt.demangle(name)) for name in (cpp_doubling(12), cpp_doubling(12, "000"), rust_doubling(12)))
        > 2**14
    )
    names = [cpp_doubling(60), cpp_doubling(60, "000"), rust_doubling(60), "_RNvB_1a", "_ZN" + "S" * 2040]
    names.append("_Z1fIi" + "".join(f"1AIT{level or ''}_T{level or ''}_E" for level in range(60)) + "Evv")
    names.append("_Z1fIJiiiiiiiiEEv" + "Dp1AIT_" * 60 + "E" * 60)
    for length in cpp.MAX_LENGTH - 16, 4096:
        for opening, closing in ("P", ""), ("A_", ""), ("1AI", "E"), ("Fv", "E"), ("Dp", ""), ("M", "i"), ("Z", "E1a"):
            depth = length // len(opening + closing)
            names += [f"_Z1f{opening * depth}i{closing * depth}", "_Z1f" + opening * (length // len(opening))]
        names += ["_Z1fI" + "J" * length, "_Z1fIX" + "ng" * (length // 2), "_RIC1a" + "R" * length, "_R" + "I" * length]
    script = """if True:
        import resource, sys, threading
        from stillframe.attach.native.names import readable
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        threading.stack_size(1 << 20)
        threading.Thread(target=lambda: print(max(len(readable(name)) for name in sys.stdin.read().split()))).start()"""
    assert int(run(sys.executable, "-c", script, input=" ".join(names))) < 10_000
