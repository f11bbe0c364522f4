from memtap.web import charts


def test_a_bars_parts_lie_end_to_end_and_empty_ones_are_left_out():
    bar = charts.Bar("rag", {"storage": 1, "update": 0, "retrieval": 2})
    assert [(piece.x, piece.width) for piece in charts.pieces(bar, 4)] == [("0.00%", "25.00%"), ("25.00%", "50.00%")]
    assert charts.pieces(charts.Bar("idle", {"storage": 0}), 0) == []


def test_points_that_coincide_get_labels_on_lines_of_their_own():
    points = [charts.Point(name, 100, 1.0) for name in ("one", "two", "three")] + [charts.Point("far", 10_000, 0.5)]
    plot = charts.Scatter(points, charts.Scale.over((), share=True), log=True)
    assert [tick.label for tick in plot.ticks] == ["100", "1,000", "10,000"]
    assert [dot.label_y for dot in plot.dots] == ["0.00%", "7.00%", "14.00%", "50.00%"]
    assert (plot.dots[-1].x, plot.dots[-1].label_is_left) == ("100.00%", True)
