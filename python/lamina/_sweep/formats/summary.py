"""What the table and the page both say about results."""

import json
from collections import defaultdict
from collections.abc import Sequence

from lamina._sweep.results import Comparison, SweepResult
from lamina._sweep.text import counted, options_text, shortened, time_text


def failure_text(results: Sequence[SweepResult]) -> str | None:
    counts = {
        "failed": sum(result.status != "ok" for result in results),
        "regressed": sum(result.regression is not None for result in results),
    }
    parts = [f"{counted(count, 'job')} {what}" for what, count in counts.items() if count]
    return " and ".join(parts) or None


def tally_text(results: Sequence[SweepResult]) -> str:
    failed = sum(result.status != "ok" for result in results)
    reused = sum(result.reused for result in results)
    measured = len(results) - failed - reused
    return f"{counted(len(results), 'job')}: {measured} measured, {reused} reused, {failed} failed"


def variant_labels(results: Sequence[SweepResult]) -> list[str]:
    """For each result, the options that tell it from the others of its model on its machine."""
    values: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for result in results:
        for name, value in result.options.items():
            values[result.model, result.machine, name].add(json.dumps(value))
    return [
        options_text({k: v for k, v in r.options.items() if len(values[r.model, r.machine, k]) > 1})
        for r in results
    ]


def change_text(comparison: Comparison) -> str:
    return "same" if comparison.verdict == "same" else f"{comparison.change_percent:+.1f}%"


def moved_layers_text(comparison: Comparison) -> list[str]:
    return [
        f"{shortened(layer.name, 72)}: {time_text(layer.before_us)} → {time_text(layer.after_us)}"
        for layer in comparison.layers
    ]


def gate_warnings(results: Sequence[SweepResult], limit_percent: float | None) -> list[str]:
    """Where the gate could not have seen a regression."""
    if limit_percent is None:
        return []
    new = sum(r.status == "ok" and r.baseline is None for r in results)
    compared = [r.baseline for r in results if r.baseline and not r.regression]
    noisy = sum(comparison.noise_percent > limit_percent for comparison in compared)
    warnings = {
        f"the baseline has no result for {counted(new, 'job')}": new,
        f"in {counted(noisy, 'job')} the noise is above the limit of {limit_percent:g}%": noisy,
    }
    return [text for text, count in warnings.items() if count]
