"""Draws the ratios to pg_tally's rivals."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

WIN, LOSS = "#2b6cb0", "#c53030"


class Bar(NamedTuple):
    label: str
    mean: float
    worst: float


def draw(file: Path, bars: Sequence[Bar]) -> None:
    bars = sorted(bars, key=lambda bar: bar.mean)
    labels, places = [bar.label for bar in bars], range(len(bars))
    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench", "font.size": 9}):
        figure = Figure(figsize=(9, 1.2 + 0.2 * len(bars)), layout="constrained")
        axes = figure.subplots()
        colors = [WIN if bar.mean >= 1 else LOSS for bar in bars]
        axes.barh(places, [bar.mean - 1 for bar in bars], left=1, color=colors, tick_label=labels)
        axes.plot([bar.worst for bar in bars], places, "k|", markeredgewidth=2, label="Worst case")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", ylim=(-1, len(bars)))
        axes.set_title(
            "The rival's cost over pg_tally's (geometric mean; the table's middle column)"
        )
        axes.xaxis.set_major_formatter("{x:,g}x")
        axes.grid(axis="x", alpha=0.3)
        axes.legend(loc="lower right")
        figure.savefig(file, metadata={"Date": None, "Creator": None})
