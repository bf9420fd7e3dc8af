import numpy as np
import pytest

import dx12lab


def source(view, part):
    return view.figure.select_one({"name": f"sweep_{part}"}).data


@pytest.mark.parametrize("missing", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("figure", "worse"), [("cost", 1), ("sharp_share", -1)])
def test_a_point_without_a_figure_lies_past_the_worst(missing, figure, worse):
    def figures(values, *, x):
        return {figure: values[x]}

    view = dx12lab.SweepView(dx12lab.sweep(figures, [missing, 0.0, 0.5], over={"x": [0, 1, 2]}))
    (y,) = source(view, "failed")["y"]
    low, high = view.figure.yaxis[0].bounds
    assert y > high if worse > 0 else y < low
    assert view.figure.y_range.start < y < view.figure.y_range.end
    assert source(view, "enough")["x"] == [1 if worse > 0 else 2]
    view.close()


def test_the_oracle_is_drawn_as_a_bound_and_never_marked():
    def figures(_, *, x):
        return {"pop_in": 10 - x, "oracle_pop_in": 1}

    view = dx12lab.SweepView(dx12lab.sweep(figures, None, over={"x": [1, 2]}))
    assert set(source(view, "oracle")["ys"][0]) == {1}
    assert source(view, "enough")["y"] == [8]
    view.close()
