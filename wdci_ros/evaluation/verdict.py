"""Summarises the scores as a recommendation."""

from collections.abc import Mapping, Sequence

from wdci_ros.evaluation.baselines import BASELINES, UNTOUCHED
from wdci_ros.evaluation.intervals import FrameScores, compute_interval
from wdci_ros.evaluation.scores import SCORES, Score

REFERENCE = "reference"
REGRESSION_MARGIN = (
    2.0  # points of wrong depth beyond the worse of the untouched images and daylight
)
Summary = Mapping[str, Mapping[str, float]]  # by method, then by score
Frames = Mapping[str, FrameScores]  # by method
_MAX_TOLERATED_ERROR_RATE = 0.1  # among the pixels that are valid for one method only
_SCORES_BY_KEY = {score.key: score for score in SCORES}
_REGRESSION_SCORES = ("too_far", "too_near", "bm_too_far", "bm_too_near")
# The first available score decides. Density and consistency never do.
_VERDICT_SCORES = ("bad", "evident_bad", "psnr", "tracks", "niqe")
_REPORTED_REGRESSIONS = ("step_error", "turn_error", "tracked", "tracks", "flicker")


def write_verdict(
    summary: Summary, models: Sequence[str], frames: Frames | None = None
) -> list[str]:
    """Sentences, of which the last is the next step. `frames` gives the differences intervals."""
    competitors = {name: scores for name, scores in summary.items() if name != REFERENCE}
    keys = [key for key in _VERDICT_SCORES if all(key in scores for scores in competitors.values())]
    if not keys:
        return ["These frames are too dark or too small to judge by.", "Next: add --reference."]
    score = _SCORES_BY_KEY[keys[0]]

    def format_score(name: str) -> str:
        return score.format_value(competitors[name][score.key])

    def find_best(names: Sequence[str]) -> str:
        return max(names, key=lambda name: score.to_merit(competitors[name][score.key]))

    regressions_by_model = {
        model: result for model in models if (result := find_regressions(summary, model, frames))
    }
    lines = [
        f"{model} does harm here: {'; '.join(result)}."
        for model, result in regressions_by_model.items()
    ]
    plain = find_best(list(BASELINES))
    plain = plain if score.is_worse(competitors[UNTOUCHED], competitors[plain]) else UNTOUCHED
    safe_models = [model for model in models if model not in regressions_by_model]
    model = find_best(safe_models) if safe_models else None
    interval = ""
    if frames and model:
        bounds = compute_interval(frames[model], frames[plain], score.key)
        interval = _format_interval(score, bounds)
        if bounds is None or (
            bounds[0] < 0 < bounds[1] and bounds[1] - bounds[0] > 2 * score.margin
        ):
            values_text = (
                f"is {format_score(model)} with {model} "
                f"and {format_score(plain)} with {plain}{interval}"
            )
            lines.append(f"There is too little data to tell: {score.title}, {values_text}.")
            return [*lines, "Next: score more frames, from more places."]
    if model is None or not score.is_worse(competitors[plain], competitors[model]):
        best_method = "No enhancement" if plain == UNTOUCHED else f"A plain method, {plain},"
        comparison_text = f", against {format_score(model)} for {model}" if model else ""
        lines.append(
            f"{best_method} does best here: {score.title}, "
            f"is {format_score(plain)}{comparison_text}{interval}."
        )
        command = "`wdci train finetune`" if REFERENCE in summary else "`wdci tune`"
        step = "leave the images as they are" if plain == UNTOUCHED else f"use {plain}"
        return [*lines, f"Next: {step}, or tune a model to this camera with {command}."]
    comparison_text = f", and {format_score(plain)} with {plain}" if plain != UNTOUCHED else ""
    change = f"goes from {format_score(UNTOUCHED)} to {format_score(model)}{comparison_text}"
    lines.append(f"{model} helps: {score.title}, {change}{interval}.")
    if worse_scores := _find_worse_scores(competitors[model], competitors[UNTOUCHED]):
        lines.append(
            f"But it makes these worse: {'; '.join(entry.title for entry in worse_scores)}."
        )
    if score.key == "evident_bad":
        lines.append("Without daylight frames or true disparities, harm to depth cannot be scored.")
    return [*lines, "Next: run your own stereo or SLAM on the output of `wdci bag`, then the node."]


def find_regressions(summary: Summary, model: str, frames: Frames | None = None) -> list[str]:
    sentences = []
    for key in filter(summary[model].__contains__, _REGRESSION_SCORES):
        competitors = [name for name in (UNTOUCHED, REFERENCE) if name in summary]
        limits = {
            name: summary[name].get(key, 0) + _compute_allowance(summary[model], summary[name], key)
            for name in competitors
        }
        runner_up, score = max(limits, key=limits.__getitem__), _SCORES_BY_KEY[key]
        if summary[model][key] > limits[runner_up] + REGRESSION_MARGIN:
            bounds = compute_interval(frames[model], frames[runner_up], key) if frames else None
            after, before = (
                score.format_value(summary[name].get(key, 0)) for name in (model, runner_up)
            )
            interval = _format_interval(score, bounds)
            sentences.append(f"{score.title}, is {after}, up from {before}{interval}")
    return sentences


def _compute_allowance(
    model_scores: Mapping[str, float], other: Mapping[str, float], key: str
) -> float:
    """The additional errors that a higher density gives at an equal error rate."""
    prefix = "bm_" * key.startswith("bm_")
    model_share, other_share = (
        100
        - scores.get(f"{prefix}bad", 100)
        + sum(scores.get(f"{prefix}too_{side}", 0) for side in ("far", "near"))
        for scores in (model_scores, other)
    )
    error_rate = min(other.get(f"{prefix}wrong", 0) / 100, _MAX_TOLERATED_ERROR_RATE)
    return error_rate * max(model_share - other_share, 0)


def _format_interval(score: Score, bounds: tuple[float, float] | None) -> str:
    return (
        f" (95% interval of the difference: {' to '.join(map(score.format_value, bounds))})"
        if bounds
        else ""
    )


def _find_worse_scores(
    model_scores: Mapping[str, float], untouched: Mapping[str, float]
) -> list[Score]:
    return [
        _SCORES_BY_KEY[key]
        for key in _REPORTED_REGRESSIONS
        if _SCORES_BY_KEY[key].is_worse(model_scores, untouched)
    ]
