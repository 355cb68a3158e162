from stillframe.attach.heap.history import SIZE, History, Point, points_in


def test_a_long_history_keeps_its_size_its_spike_and_its_latest_reading():
    history = History(0)
    for step in range(20_000):
        data = history.add(Point(step / 10, 5000 if step == 777 else 100, 200 + step))
    points = points_in(data)
    assert len(data) == SIZE and 128 <= len(points) <= 256 and points == sorted(points)
    assert [round(each.time) for each in points if each.live == 5000] == [77] and points[-1][1:] == (100, 20_199)


def test_a_history_that_the_program_has_written_over_gives_no_impossible_point():
    assert points_in(b"\xff" * SIZE) == points_in(bytes(SIZE)) == []
