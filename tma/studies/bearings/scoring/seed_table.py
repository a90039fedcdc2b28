"""The rows of `metrics.csv` for an estimator with seeds: the mean and the deviation of its replicas' rows."""

from collections.abc import Iterator, Sequence

from tma.evidence.records import parse_number
from tma.evidence.result_formats import MetricValue
from tma.stats.bootstrap import compute_percentile_interval
from tma.stats.seeds import SeedSamples, bootstrap_sides, compute_seed_sd, widen_band
from tma.studies.bearings.scoring.names import Measure
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.table import build_metric_row, iter_table_samples, round_value


def compute_seed_rows(scorer: Scorer, tables: Sequence[Sequence[MetricValue]]) -> Iterator[MetricValue]:
    """Yield a row for each key that all of `tables` have. `scorer` reads the replicas that they belong to.

    Intervals and bands include the variance between seeds.
    """
    rows_by_key: dict[tuple[str, str, str, str], list[MetricValue]] = {}
    for row in (row for table in tables for row in table):
        rows_by_key.setdefault((row["slice"], row["point"], row["metric"], row["statistic"]), []).append(row)
    for key, rows in (item for item in rows_by_key.items() if len(item[1]) == len(tables)):
        values = [parse_number(row["value"]) for row in rows]
        pooled = build_metric_row(*key, sum(values) / len(values), min(row["n"] for row in rows))
        pooled["seed_count"], pooled["seed_sd"] = len(values), round_value(compute_seed_sd(values))
        if "lower" in rows[0]:
            pooled["lower"], pooled["upper"] = _compute_interval(scorer, key[0], key[1], Measure(*key[2:]))
        if all("band_lower" in row for row in rows):
            lower = sum(parse_number(row["band_lower"]) for row in rows) / len(rows)
            upper = sum(parse_number(row["band_upper"]) for row in rows) / len(rows)
            pooled["band_lower"], pooled["band_upper"] = map(round_value, widen_band(values, (lower, upper), key[3]))
        yield pooled


def _compute_interval(scorer: Scorer, slice_: str, point: str, measure: Measure) -> tuple[float, float]:
    samples = [
        by_measure[measure]
        for name in scorer.readers
        for _, by_measure in iter_table_samples(scorer, name, point, {slice_: [str(measure)]})
    ]
    lower, upper = compute_percentile_interval(bootstrap_sides([SeedSamples(samples)])[0], 0.95)
    return round_value(lower), round_value(upper)
