"""The report as one self-contained HTML file."""

import base64
import io
import json
import math
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from wdci_ros.camera.compression import compress
from wdci_ros.camera.images import Image
from wdci_ros.evaluation.baselines import UNTOUCHED
from wdci_ros.evaluation.comparison import Comparison
from wdci_ros.evaluation.verdict import REFERENCE
from wdci_ros.files.outputs import atomic_write

_MAX_LABEL_LENGTH = 24
_PLOTTED = ("psnr", "bad", "too_far", "too_near", "evident_bad", "tracks", "flicker", "turn_error")


FILES = ("report.json", "report.html")


def write_report(comparison: Comparison, title: str, directory: Path) -> None:
    texts = json.dumps(comparison.to_json(), indent=1), render_report(comparison, title)
    for name, text in zip(FILES, texts, strict=True):
        with atomic_write(directory / name) as partial:
            partial.write_text(text, "utf-8", "replace")


def is_report(path: Path) -> bool:
    if path.suffix == ".html":
        return b"\n<title>wdci eval: " in path.read_bytes()[:200]
    content = json.loads(path.read_bytes())
    return isinstance(content, dict) and {"summary", "worse", "per_frame"} <= content.keys()


def render_report(comparison: Comparison, title: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["to_data_url"] = _encode_image
    template = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    methods, rows = list(comparison.scorers), []
    for score, values in comparison.get_table():
        competitors = [
            v
            for method, v in zip(methods, values, strict=True)
            if v is not None and method != REFERENCE
        ]
        rows.append((score, values, max(competitors, key=score.to_merit, default=None)))
    with rc_context({"text.parse_math": False}):  # a `$` in a model's name is just a `$`
        plots = list(_draw_plots(comparison))
    return template.render(
        title=title,
        comparison=comparison,
        methods=methods,
        rows=rows,
        plots=plots,
        untouched=UNTOUCHED,
    )


def _to_data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _encode_image(image: Image) -> str:
    return _to_data_url(compress(image, ".jpeg", 88), "jpeg")


def _draw_plots(comparison: Comparison) -> Iterator[tuple[str, str]]:
    count = len(comparison.names)
    x_values = (
        np.array(comparison.stamps) - comparison.stamps[0]
        if comparison.is_video
        else np.arange(count)
    )
    for score, _ in comparison.get_table():
        if score.key in _PLOTTED and count > 1:
            lines = {
                method: (
                    x_values,
                    np.array([frame.get(score.key, math.nan) for frame in scorer.frames]),
                )
                for method, scorer in comparison.scorers.items()
            }
            yield (
                score.title,
                _draw_plot(
                    comparison, lines, "seconds" if comparison.is_video else "frame", score.title
                ),
            )
    if comparison.true_positions:
        paths = {method: scorer.positions for method, scorer in comparison.scorers.items()}
        from_above = {
            name: (np.array(path)[:, 2], np.array(path)[:, 0])
            for name, path in (paths | {"true poses": comparison.true_positions}).items()
        }
        yield "trajectory from above", _draw_plot(comparison, from_above, "forward, m", "right, m")


def _draw_plot(
    comparison: Comparison, lines: dict[str, tuple[Image, Image]], x_label: str, y_label: str
) -> str:
    figure = Figure((7, 3), layout="constrained")
    axes = figure.add_subplot()
    artists, names = list[Artist](), list[str]()
    for index, (name, (x, y)) in enumerate(lines.items()):
        if not np.isnan(y).all():
            width = 2.2 if name in comparison.models else 1
            artists += axes.plot(
                x, y, "-" if comparison.is_video else "o-", color=f"C{index}", lw=width, ms=3
            )
            names.append(
                name if len(name) <= _MAX_LABEL_LENGTH else f"…{name[-_MAX_LABEL_LENGTH:]}"
            )
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    figure.legend(artists, names, loc="outside right upper", frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return _to_data_url(file.getvalue(), "png")
