from math import inf, nan

from pitboard.tui.widgets.sparkline import sparkline


def test_scales_to_the_values_or_to_given_bounds():
    assert sparkline(range(6), 6) == "▁▂▃▄▅▆"  # never up to the row above
    assert sparkline([-5, 30, 250], 3, 0, 100) == "▁▃▆"
    assert sparkline([-1e308, 1e308], 2) == "▁▆"


def test_missing_is_blank_and_the_newest_is_on_the_right():
    assert sparkline([0, None, nan, inf, 1], 7) == "  ▁   ▆"
    assert sparkline([], 3) == "   "
    assert sparkline([1], 0) == ""


def test_a_flat_line_is_low_only_at_zero():
    assert (sparkline([0, 0], 2), sparkline([3, 3], 2)) == ("▁▁", "▃▃")


def test_a_spike_and_a_dip_survive_reduction():
    values = [40] * 5000
    values[1234], values[3456] = 100, 0
    assert sparkline(values, 5) == "▃▆▃▁▃"
