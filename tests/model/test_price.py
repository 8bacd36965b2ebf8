import pytest

from pitboard.backends.model.price import HOUR, PriceHistory, steps_within


def history(steps, end=10 * HOUR, on_demand=None):
    return PriceHistory("g5.xlarge", "us-east-1", "us-east-1a", 0, end, tuple(steps), on_demand)


def test_the_price_in_force_is_moved_up_to_the_start_and_later_ones_are_cut():
    records = [(150, 3.0), (20, 1.0), (201, 9.0), (90, 2.0), (200, 4.0)]
    assert steps_within(records, 100, 200) == ((100, 2.0), (150, 3.0), (200, 4.0))
    assert steps_within(records, 150, 160) == ((150, 3.0),)
    assert steps_within(records, 0, 10) == ()


def test_the_mean_is_weighted_by_time():
    prices = history([(0, 1.0), (8 * HOUR, 4.0), (9 * HOUR, 2.0)])
    assert (prices.current, prices.min, prices.max) == (2, 1, 4)
    assert prices.mean == pytest.approx(1.4)


def test_time_before_a_zone_had_a_price_does_not_count_in_the_mean():
    assert history([(8 * HOUR, 1.0), (9 * HOUR, 3.0)]).mean == 2
    assert history([(10 * HOUR, 3.0)]).mean == 3


def test_a_flat_price_is_exactly_its_own_mean():
    for price in (0.1, 0.3147, 1.1469, 3.06):
        assert history([(at * 997.3, price) for at in range(30)]).mean == price


@pytest.mark.parametrize(
    ("start", "end", "dollars"), [(1, 1.5, 0.5), (1, 3, 4), (-1, 1, 2), (9, 12, 9), (3, 3, 0), (3, 1, 0)]
)
def test_cost_follows_each_change(start, end, dollars):
    assert history([(0, 1.0), (2 * HOUR, 3.0)]).cost(start * HOUR, end * HOUR) == dollars


def test_json_has_the_saving_or_null():
    assert history([(0, 0.25)], on_demand=1.0).to_json()["saving"] == 0.75
    row = history([(0, 0.25)]).to_json()
    assert (row["on_demand"], row["saving"], row["end"]) == (None, None, "1970-01-01T10:00:00Z")
    assert row.keys() >= {"type", "region", "zone", "current", "min", "max", "mean"}
