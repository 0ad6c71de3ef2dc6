"""The table and the chart."""

from dataclasses import dataclass
from pathlib import Path

from bench.peers.measures import Figure, Measure
from bench.peers.products import Freehold, LiteLLM, OpenWebUI

_COLOURS = {Freehold.name: "#1f7a5a", OpenWebUI.name: "#8c96a3", LiteLLM.name: "#c9ced6"}


@dataclass(frozen=True)
class Row:
    measure: Measure
    #: By the product's name.
    figures: dict[str, Figure]

    @property
    def ratio(self) -> float | None:
        peers = [OpenWebUI.name, *[LiteLLM.name] * self.measure.against_best]
        if not {Freehold.name, *peers} <= self.figures.keys():
            return None
        return self.figures[Freehold.name].value / min(self.figures[p].value for p in peers)

    @property
    def verdict(self) -> str:
        if self.ratio is None:
            return ""
        met = self.ratio <= self.measure.target and not self.figures[Freehold.name].failed
        return "Met" if met else "**Missed**"

    def shown(self, name: str) -> str:
        if (figure := self.figures.get(name)) is None:
            return ""
        digits = 0 if figure.value >= 100 else 1
        failed = f", {figure.failed} failed" if figure.failed else ""
        return f"{figure.value:,.{digits}f} {self.measure.unit}{failed}"


def table(rows: list[Row]) -> str:
    lines = [["Measure", *_COLOURS, "Ratio", "Target", ""], ["---"] * (len(_COLOURS) + 4)]
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:.3f}"
        shown = map(row.shown, _COLOURS)
        lines.append([row.measure.title, *shown, ratio, f"{row.measure.target}", row.verdict])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib.figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    height = -(-len(rows) // 2)
    chart = matplotlib.figure.Figure(figsize=(9.6, 1.2 * height + 0.4), layout="constrained")
    chart.get_layout_engine().set(hspace=0.12)
    chart.suptitle("Shorter is better. Each measure has its own scale.", color="#555", size=10)
    for number, row in enumerate(rows, 1):
        axes, names = chart.add_subplot(height, 2, number), [*row.figures]
        values = [figure.value for figure in row.figures.values()]
        bars = axes.barh(names, values, color=[_COLOURS[name] for name in names])
        axes.bar_label(bars, [row.shown(name) for name in names], padding=4)
        axes.set_title(row.measure.title, loc="left", size=10, weight="bold")
        axes.set(xlim=(0, max(values) * 1.6), ylim=(len(_COLOURS) - 0.5, -0.5), xticks=[])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    chart.savefig(path, metadata={"Date": None, "Creator": None})
