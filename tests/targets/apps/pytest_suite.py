import pytest
import work


def repeat(burn):
    for _ in range(8):
        burn()


@pytest.fixture
def shop():
    repeat(work.burn_before)
    yield
    repeat(work.burn_after)


def test_item(shop):
    repeat(work.burn_item)


class TestOrders:
    @pytest.mark.parametrize("burn", [work.burn_order, work.burn_report], ids=["order", "report"])
    def test_each(self, burn):
        repeat(burn)
