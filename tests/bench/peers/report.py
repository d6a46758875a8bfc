"""Turns the times of a comparison into Markdown tables."""
import dataclasses
import statistics

import rows

HEADINGS = {"write": "Write", "blocked": "Blocked", "inside": "Inside `write`", "as-written": "Read as written",
            "by-variable": "Read by variable", "random": "Read at random", "whole": "Whole run", "size": "File"}
COSTS = {"blocked": "time", "inside": "time", "whole": "time", "size": "size"}  # every other measure is shown as a rate


@dataclasses.dataclass
class Result:
    """One contender in one row. In each measure it counts with the setting that did best there."""
    samples: dict = dataclasses.field(default_factory=dict)  # by entrant and measure: seconds, or bytes of "size"

    def add(self, entrant, samples):
        for measure, values in samples.items():
            self.samples.setdefault(entrant, {}).setdefault(measure, []).extend(values)

    def has(self, measure):
        return any(measure in each for each in self.samples.values())

    def best(self, measure):
        measure = "blocked" if measure == "size" else measure
        return min(self.samples, key=lambda entrant: statistics.median(self.samples[entrant][measure]))

    def values(self, measure):
        return sorted(self.samples[self.best(measure)][measure])

    def median(self, measure):
        return statistics.median(self.values(measure))


def table(headings, lines):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (headings, ["---"] * len(headings), *lines))


def rate(row, seconds):
    return row.workload.bytes / 1e6 / seconds


def cell(row, result, measure):
    if not result.has(measure):
        return ""
    median, values = result.median(measure), result.values(measure)
    if measure == "size":
        return f"{median / 1e6:.1f} MB"
    if measure in COSTS:
        return f"{median:.3f} s ({values[0]:.3f} to {values[-1]:.3f})"
    return f"{rate(row, median):,.0f} MB/s ({rate(row, values[-1]):,.0f} to {rate(row, values[0]):,.0f})"


def best_settings(row, result):
    """Each setting that won, with its measures if there are several."""
    won = {}
    for measure in filter(result.has, row.measures):
        won.setdefault(result.best(measure), []).append(HEADINGS[measure].lower())
    return "; ".join(f"`{entrant}`" + (f" ({', '.join(measures)})" if len(won) > 1 else "")
                     for entrant, measures in won.items())


def figures(name, row, results):
    """Each contender's medians, with the range of its rounds."""
    workload, measures = row.workload, (*row.measures, "size")
    title = (f"{name}: {workload.ranks} ranks, {len(workload.fields)} variables x {workload.frames} records, "
             f"{workload.bytes / 1e6:.0f} MB")
    return table([title, *(HEADINGS[measure] for measure in measures), "Settings"],
                 [[label, *(cell(row, result, measure) for measure in measures), best_settings(row, result)]
                  for label, result in results.items()])


def ratio_lines(name, row, results):
    for ratio in row.ratios:
        pair = [results.get(label) for label in (ratio.contender, ratio.reference)]
        if all(result and result.has(ratio.measure) for result in pair):
            ours, theirs = (result.median(ratio.measure) for result in pair)
            value = ours / theirs if ratio.measure in COSTS else theirs / ours
            digits = 3 if ratio.measure == "size" or value < 0.1 else 2
            yield [name, HEADINGS[ratio.measure], ratio.contender, ratio.reference,
                   f"{value:.{digits}f} x the {COSTS.get(ratio.measure, 'rate')}"]


def ratios(outcomes):
    """`outcomes` maps the name of a row to the row and its results."""
    return table(["Row", "Measure", "Contender", "Against", "Ratio"],
                 [line for name, outcome in outcomes.items() for line in ratio_lines(name, *outcome)])


def time_bar(result):
    blocked = result.median("blocked")
    return blocked, f"{blocked:.3f} s (whole run {result.median('whole'):.1f} s)"


def rate_bar(row, result, measure):
    value = rate(row, result.median(measure))
    return value, f"{value:,.0f} MB/s"


def chart_groups(outcomes):
    """A model's time in I/O calls, and the rates of writing and of reading as written.

    A row with computing has no rate worth drawing.
    """
    groups = {}
    for name, (row, results) in outcomes.items():
        if row.rhythm:
            bars = {label: time_bar(result) for label, result in results.items()}
            groups[f"{name}: time in I/O calls (shorter is better)"] = bars
        for measure in ("write", rows.ORDERS[0]):
            bars = {label: rate_bar(row, result, measure) for label, result in results.items() if result.has(measure)}
            if bars and not row.compute_ms:
                groups[f"{name}: {HEADINGS[measure].lower()}"] = bars
    return groups
