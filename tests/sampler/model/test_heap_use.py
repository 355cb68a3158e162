import pytest

from stillframe.sampler.model.heap_use import Estimate, HeapUse, History, heap_lines

MIB = 1 << 20
USE = HeapUse(Estimate(100 * MIB, 3 * MIB), Estimate(400 * MIB, 4 * MIB), 2 * 10**9, 5 * MIB)


@pytest.mark.parametrize(
    ("resident", "rest"),
    [
        (130, "resident 130 MiB, of which 30.0 MiB is unexplained (5.00 MiB is code and mapped files)"),
        (95, "resident 95.0 MiB, with nothing unexplained"),
        (20, "resident 20.0 MiB, so about 80.0 MiB of the heap is not resident, as when it is never touched"),
    ],
)
def test_an_estimate_is_given_with_its_error_and_with_what_it_leaves_unexplained(resident, rest):
    assert [*heap_lines(USE, resident * MIB, 500 * MIB)] == [
        f"heap: an estimated 100 MiB ± 3.00 MiB; {rest}",
        "peak: an estimated 400 MiB ± 4.00 MiB, after 2.00 s; peak resident 500 MiB, of which 100 MiB is unexplained",
    ]


def test_a_killed_process_is_compared_with_its_heap_at_the_last_reading():
    live, peak = heap_lines(USE._replace(live_when_seen=40 * MIB), 50 * MIB, 60 * MIB)
    assert live.endswith("it was 40.0 MiB, and resident 50.0 MiB, of which 10.0 MiB is unexplained")
    assert peak.endswith("at least 60.0 MiB")
    assert next(heap_lines(USE._replace(live_when_seen=90 * MIB), 50 * MIB, 60 * MIB)).endswith("50.0 MiB")


def test_in_a_sum_errors_add_as_variances_and_times_are_dropped():
    other = HeapUse(Estimate(MIB, 4 * MIB), live_when_seen=7, history=History((0, 1), (1, 1), (2, 2)))
    assert USE.plus(other) == HeapUse(Estimate(101 * MIB, 5 * MIB), USE.peak, None, 5 * MIB, 100 * MIB + 7, processes=2)
