"""The plot of a model's predictions over one or two columns."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.columns.types import from_plain, tick_size, to_floats, to_plain
from bigtree.data.columns.values import normalized
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError
from bigtree.export.pictures.figures import BLUE, ORANGE, matplotlib, new_axes
from bigtree.export.pictures.flowchart import PALETTE, class_colours
from bigtree.export.wording import Wording, class_text, readable, value_names
from bigtree.options import choice
from bigtree.storage.location import Location
from bigtree.tree.encoding import cleaned
from bigtree.tree.literals import to_text, to_texts
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES
from bigtree.tree.predict.predictor import Predictor

_POINTS = 3000  # rows that are shown
_CELLS, _CURVE_CELLS = 300, 2000  # values that are predicted along an axis, with two columns and with one
_FOREST_ROWS, _FOREST_COARSENESS = 32, 4  # A forest predicts the grid once for each of some rows, so it is coarser.
_CATEGORIES, _LEGEND = 30, 40  # the most that are shown
_LEGEND_ROWS, _LETTERS_ACROSS = 20, 50  # what fits beside a plot, and below it
_HOURS_SHOWN = 8
_QUANTILES = [0, 0.001, 0.999, 1]
_NAMED_SHARE = 0.004  # A class is named in the plot if it has this much of it.
_BESIDE: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def boundary(model: Model, source: Source, x: str | None, y: str | None, output: Location | None = None) -> Any:
    """Draw the predictions for the first target over one or two columns, with a sample of the rows."""
    features, target, is_tree = {each.name: each for each in model.features}, model.targets[0], not model.is_ensemble
    given = [choice(option, name, features) for option, name in (("x", x), ("y", y)) if name is not None]
    names, random = _columns_to_plot(model, given), np.random.default_rng(0)
    others = [name for name in model.tested_names if name not in names]
    sampled = [*names, *([] if is_tree else others), *([target.name] if target.name in source.types else [])]
    points = _sample(cleaned(source, model.columns), sampled)
    cells = (_CELLS if len(names) > 1 else _CURVE_CELLS) // (1 if is_tree else _FOREST_COARSENESS)
    scales = [_Axis.of(features[name], points[name], cells, random) for name in names]
    grids = np.meshgrid(*(np.arange(len(scale.values)) for scale in scales))
    grid = {name: scale.values.take(indices.ravel()) for name, scale, indices in zip(names, scales, grids, strict=True)}
    if is_tree:
        means = _mean_over_branches(model, grid, others)
    else:
        means = _mean_over_rows(model, grid, {name: points[name] for name in others})
    means = means.reshape(*grids[0].shape, -1)
    truth = target.encode(points[target.name]) if target.name in points else np.full(len(points[names[0]]), np.nan)

    with new_axes(output) as axes:
        for scale, axis in zip(scales, [axes.xaxis, axes.yaxis], strict=False):
            scale.label(axis)
        if len(names) == 1:
            _draw_curve(axes, model, scales[0], means, truth)
        else:
            draw = _draw_values if model.is_regression else _draw_classes if model.positive is None else _draw_rates
            draw(axes, model, scales[0], scales[1], means, truth)
        averaged = f", averaged over {len(others)} other column{'s' * (len(others) > 1)}" if others else ""
        axes.set_title(f"Predicted {readable(target.name)}{averaged}")
    return None if output else axes.figure


def _mean_over_branches(model: Model, grid: dict[str, pa.Array], others: list[str]) -> np.ndarray:
    """Return a tree's [cell, class] probabilities, or [cell, 1] values, for the first target.

    At a split on one of the `others`, a cell goes down every branch, in the shares of the training rows.
    """
    nulls, means = pa.nulls(len(next(iter(grid.values())))), []
    blending = model.with_nodes(replace(model.nodes, missing=np.full(len(model.nodes), ALL_BRANCHES)))
    for part in Predictor(blending).predict(pa.record_batch(grid | dict.fromkeys(others, nulls))):
        means.append(part.estimates(blending)[:, 0])
    return np.concatenate(means)


def _mean_over_rows(model: Model, grid: dict[str, pa.Array], others: dict[str, pa.Array]) -> np.ndarray:
    """Return the same for any model, as its partial dependence: the mean when the `others` are those of some rows."""
    predictor, cells = Predictor(model), len(next(iter(grid.values())))

    def predicted(row: int) -> np.ndarray:
        fixed = {name: values.take(np.full(cells, row)) for name, values in others.items()}
        parts = predictor.predict(pa.record_batch(grid | fixed))
        return np.concatenate([part.estimates(model)[:, 0] for part in parts])

    rows = np.random.default_rng(0).permutation(max(map(len, others.values()), default=1))[:_FOREST_ROWS]
    return reduce(np.add, map(predicted, rows)) / len(rows)


@dataclass(frozen=True)
class _Axis:
    """A column along one axis of a boundary plot.

    Attributes:
        values: The values for which the tree is asked to predict.
        positions: Where those lie on the axis.
        points: Where the sampled rows lie on it.
    """

    column: TrainedColumn
    values: pa.Array
    positions: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, column: TrainedColumn, array: pa.Array, cells: int, random: np.random.Generator) -> "_Axis":
        """Return the axis for a sample of a column: its commonest categories, or `cells` values across its extent."""
        jitter = random.uniform(-0.35, 0.35, len(array))  # Equal values would hide each other.
        if column.categorical:
            counted = array.drop_null().value_counts()
            values = counted.field(0).take(np.argsort(-counted.field(1).to_numpy(), kind="stable")[:_CATEGORIES]).sort()
            positions = pc.index_in(array, values).cast(pa.float64()).to_numpy(zero_copy_only=False)
            points = positions + jitter
        else:
            points = to_floats(array, array.type)
        if not np.isfinite(points).any():
            raise BigtreeError(f"Column {column.name!r} has no values to plot; choose another with --x or --y.")
        if column.categorical:
            return cls(column, values, np.arange(len(values), dtype=np.float64), points)
        low, inner_low, inner_high, high = np.quantile(points[np.isfinite(points)], _QUANTILES, method="nearest")
        if 0 < inner_high - inner_low < (high - low) / 2:  # A few outliers would squeeze all else into a corner.
            low, high, points = (
                inner_low,
                inner_high,
                np.where((points < inner_low) | (points > inner_high), np.nan, points),
            )
        if not pa.types.is_temporal(array.type):
            is_integer = pa.types.is_integer(array.type)
            margin = max((high - low) / 30, 0.49 * is_integer) or 0.5
            positions = np.linspace(low - margin, high + margin, cells)
            if is_integer:
                return cls(column, pa.array(positions.round()), positions, points + jitter)
            return cls(column, pa.array(positions), positions, points)
        positions = np.linspace(low, max(high, low + 1), cells)
        return cls(column, from_plain(list(map(round, positions.tolist())), array.type), positions, points)

    def label(self, axis: Any) -> None:
        """Set the title and the ticks of one of matplotlib's axes."""
        axis.set_label_text(readable(self.column.name))
        if self.column.categorical:
            names, texts = value_names(self.column), zip(to_plain(self.values), to_texts(self.values), strict=True)
            axis.set_ticks(self.positions, [names.get(value) or readable(text)[:24] for value, text in texts])
        elif pa.types.is_time(self.values.type) and len(hours := self._whole_hours()) > 2:
            hours = hours[:: -(-len(hours) // _HOURS_SHOWN)]
            axis.set_ticks(
                [hour * 3600 / float(tick_size(self.values.type)) for hour in hours],
                [f"{hour:02}:00" for hour in hours],
            )
        elif pa.types.is_temporal(self.values.type):
            ticks = np.linspace(0, len(self.positions) - 1, 5).astype(int)
            axis.set_ticks(
                self.positions[ticks],
                [to_text(value, self.values.type)[:19] for value in to_plain(self.values.take(ticks))],
            )
        else:
            axis.get_major_locator().set_params(integer=pa.types.is_integer(self.column.dtype))
            return
        labels = axis.get_ticklabels()
        if axis.axis_name == "x" and len(labels) * max(len(label.get_text()) for label in labels) > _LETTERS_ACROSS:
            matplotlib.artist.setp(labels, rotation=30, horizontalalignment="right")

    def _whole_hours(self) -> range:
        """Return the whole hours along an axis of times of day."""
        first, last = self.positions[[0, -1]] * float(tick_size(self.values.type)) / 3600
        return range(math.ceil(first), math.floor(last) + 1)


def _draw_curve(axes: Any, model: Model, scale: _Axis, means: np.ndarray, truth: np.ndarray) -> None:
    """Draw the predictions over one column as a step function, and the rows as points."""
    words, label, predicted = Wording(model), readable(model.targets[0].name), means[:, model.positive or 0]
    if not model.is_regression:
        truth, spread = np.where(truth < 0, np.nan, truth), 0.15
        if model.positive is None:
            predicted = means.argmax(axis=1)
            axes.set_yticks(range(model.targets[0].width), words.classes[0])
        else:
            truth, spread = np.where(np.isnan(truth), np.nan, truth == model.positive), 0.03
            label = f"probability of {class_text(words.classes[0][model.positive])}"
            axes.yaxis.set_major_formatter(matplotlib.ticker.PercentFormatter(1))
        truth = truth + np.random.default_rng(1).uniform(-spread, spread, len(truth))
    axes.scatter(scale.points, truth, s=9, color=BLUE, alpha=0.5, linewidths=0)
    axes.step(scale.positions, predicted, where="mid", color=ORANGE, linewidth=2)
    axes.set_ylabel(label)


def _draw_values(axes: Any, model: Model, across: _Axis, up: _Axis, means: np.ndarray, truth: np.ndarray) -> None:
    """Colour the plane by the predicted value, and the rows by their own."""
    values = np.append(means, truth)
    shades = {"cmap": "viridis", "vmin": np.nanmin(values), "vmax": np.nanmax(values)}
    mesh = _draw_cells(axes, across, up, means[..., 0], **shades)
    axes.scatter(across.points, up.points, c=truth, plotnonfinite=True, **shades, **_dots(len(truth)))
    axes.figure.colorbar(mesh, label=readable(model.targets[0].name))


def _draw_rates(axes: Any, model: Model, across: _Axis, up: _Axis, means: np.ndarray, truth: np.ndarray) -> None:
    """Colour the plane by the probability of the positive class, and draw its rows on top of the others."""
    words, rates, is_positive = Wording(model), means[..., model.positive], truth == model.positive
    shades = matplotlib.colors.LinearSegmentedColormap.from_list("rate", 1 - np.outer([0.04, 0.7], 1 - ORANGE))
    low, high = (rates.min(), rates.max()) if np.ptp(rates) > 1e-9 else (0, 1)
    scale = matplotlib.colors.PowerNorm(0.5 if high > 10 * low else 1, low, high)  # Low rates would all look white.
    mesh = _draw_cells(axes, across, up, rates, cmap=shades, norm=scale)
    size, others = _dots(len(truth))["s"], [name[:30] for name in words.classes[0]]
    name = others.pop(model.positive or 0)
    axes.figure.colorbar(mesh, label=f"probability of {class_text(name)}", format=matplotlib.ticker.PercentFormatter(1))
    marks = [
        axes.scatter(across.points[rows], up.points[rows], s=size, color=colour, alpha=alpha, linewidths=0)
        for rows, colour, alpha in ((~is_positive, BLUE, 0.4), (is_positive, "black", 0.85))
    ]
    if not np.isnan(truth).all():
        names = [" " + (others[0] if len(others) == 1 else "other classes"), " " + name]
        axes.figure.legend(marks, names, loc="outside lower center", ncols=2, frameon=False, markerscale=2)


def _draw_classes(axes: Any, model: Model, across: _Axis, up: _Axis, means: np.ndarray, truth: np.ndarray) -> None:
    """Colour the plane by the predicted class, and the rows by their own. A row without a known one is white."""
    classes, predicted = Wording(model).classes[0], means.argmax(axis=2)
    colours = np.vstack([class_colours(len(classes)) / 255, [1, 1, 1]])
    _draw_cells(axes, across, up, 1 - (1 - colours[predicted]) * 0.45)
    axes.scatter(across.points, up.points, c=colours[np.nan_to_num(truth, nan=-1).astype(int)], **_dots(len(truth)))
    names = [" " + name[:30] for name in classes[:_LEGEND]]  # A leading _ would hide a name.
    marks = [
        matplotlib.lines.Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours[: len(names)]
    ]
    axes.legend(marks, names, ncols=1 + (len(names) > _LEGEND_ROWS), columnspacing=0.5, handletextpad=0, **_BESIDE)
    if len(classes) > len(PALETTE):  # So many colours are hard to tell apart.
        for label in np.flatnonzero(np.bincount(predicted.ravel()) > _NAMED_SHARE * predicted.size):
            row, column = _innermost(predicted == label)
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1.5}
            axes.text(
                across.positions[column], up.positions[row], classes[label][:16], ha="center", va="center", bbox=box
            )


def _innermost(region: np.ndarray) -> np.ndarray:
    """Return the row and the column of a cell that is furthest from the edge of a [row, column] mask."""
    while True:
        padded = np.pad(region, 1)
        inner = region & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
        if not inner.any():
            return np.argwhere(region)[region.sum() // 2]
        region = inner


def _draw_cells(axes: Any, across: _Axis, up: _Axis, cells: np.ndarray, **shades: Any) -> Any:
    return axes.pcolormesh(across.positions, up.positions, cells, shading="nearest", rasterized=True, **shades)


def _dots(rows: int) -> dict[str, Any]:
    """Return the style of the points, which are smaller if there are many."""
    return {"s": 16 if rows < 500 else 7, "edgecolors": "#222", "linewidths": 0.3}


def _columns_to_plot(model: Model, names: list[str]) -> list[str]:
    """Return the named columns, filled up to two with the most important ones.

    A regression tree that is given one column, or tests only one, gets just one, and so a curve.
    """
    if len(set(names)) < len(names):
        raise BigtreeError("--x and --y name the same column; choose another for one.")
    wanted = 1 if model.is_regression and (len(names) == 1 or len(model.tested_features) < 2) else 2
    return list(dict.fromkeys([*names, *model.importances()]))[: max(wanted, len(names))]


def _sample(source: Source, names: list[str]) -> dict[str, pa.Array]:
    """Return these columns of a random sample of the rows."""
    if not source.rows:
        raise BigtreeError("The data has no rows; there is nothing to plot.")
    random, share = np.random.default_rng(0), _POINTS / source.rows
    sample = pa.Table.from_batches(
        batch.filter(random.random(batch.num_rows) < share) for batch in source.batches(names)
    )
    return {name: normalized(sample[name].combine_chunks()) for name in names}
