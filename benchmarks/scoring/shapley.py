"""Marginal value and its rivals against exact Shapley values, from retraining every coalition."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.stats import pearsonr, spearmanr

from benchmarks.harness import Bench, Case, print_table
from benchmarks.scoring import rivals
from benchmarks.scoring.retraining import World
from contribution_service.valuation.effective_samples import value_sites
from contribution_service.valuation.marginal import marginal_values
from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import summarise
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array, Samples

CROWDS = (60, 1000)


class Result(NamedTuple):
    values: Array
    seconds: float


def timed(measure: Callable[[], Array]) -> Result:
    start = time.process_time()
    return Result(measure(), time.process_time() - start)


class Centre:
    """The product's valuation of the sites' noised summaries, with no audit to help it."""

    def __init__(self, world: World, sites: Mapping[str, Samples], seed: int) -> None:
        self._seeds, self._map = world.seeds, FeatureMap.fit(world.schema, world.seeds, seed)
        self._uploads: dict[str, Callable[[], Tensors]] = {
            name: partial(dict, summarise(self._map, samples, derive_seed(seed, name)))
            for name, samples in sites.items()
        }
        self.effective = timed(self._value_sites)

    def _value_sites(self) -> Array:
        self._worths = value_sites(self._map, self._seeds, self._uploads, {})
        return np.array([worth.effective for worth in self._worths.values()])

    def marginal(self, crowd: int = 0) -> Array:
        """A crowd is made of many sites like each of these."""
        places = map(str, range(crowd or len(self._uploads)))
        like = dict(zip(places, cycle(self._uploads), strict=False))
        uploads = {place: self._uploads[name] for place, name in like.items()}
        worths = {place: self._worths[name] for place, name in like.items()}
        credited = {place: worth.rows for place, worth in worths.items()}
        found = marginal_values(self._map, self._seeds, uploads, worths, credited)
        return np.array(list(found.values()))


def measures(world: World, centre: Centre, seed: int) -> dict[str, Result]:
    sites = len(world.sizes)
    exchanges = list(world.exchanges(frozenset(range(sites))))

    def over_rounds(method: Callable[[rivals.Utility, int], Array]) -> Array:
        values = np.zeros(sites)
        for exchange in exchanges:
            utility = cache(lambda group, of=exchange: world.accuracy(of.mean(group), world.seeds))
            values += method(utility, sites)
        return values

    gtg = partial(rivals.gtg_shapley, random=np.random.default_rng(seed))
    return {
        "marginal value": timed(centre.marginal),
        "effective samples": centre.effective,
        "GTG-Shapley": timed(partial(over_rounds, gtg)),
        "leave-one-out": timed(partial(over_rounds, rivals.leave_one_out)),
        "update cosine": timed(lambda: np.mean(list(map(rivals.update_cosines, exchanges)), 0)),
        "sample count": Result(np.array(world.sizes), 0),
    }


def true_values(world: World) -> Array:
    return rivals.exact_shapley(world.retrained(), len(world.sizes))


def gain_from_splitting(world: World, centre: Centre, seed: int) -> float:
    """The share of the first site's two halves, over its share as one site."""
    (name, whole), *others = world.samples.items()
    halves = {f"{name}-{at}": whole.take(np.arange(at, len(whole), 2)) for at in (0, 1)}
    before, after = centre.marginal(), Centre(world, halves | dict(others), seed).marginal()
    return float(after[:2].sum() / after.sum() / (before[0] / before.sum()))


def report(bench: Bench, cases: list[Case]) -> None:
    """A rank correlation over so few sites is coarse, so the images get every random seed too."""
    seeds = sorted({case.seed for case in cases})
    for data in dict.fromkeys(case.data for case in cases):
        _report_data(bench, [Case(data, seed) for seed in seeds])


def _report_data(bench: Bench, cases: list[Case]) -> None:
    figures, splits = defaultdict(list), []
    for case in cases:
        world = World(bench, case)
        truth, centre = true_values(world), Centre(world, world.samples, case.seed)
        found = measures(world, centre, case.seed)
        if case == cases[0]:
            again = true_values(World(bench, case, repeat=1))
            found["retraining again"] = Result(again, np.nan)
        for name, (values, seconds) in found.items():
            correlations = [test(truth, values).statistic for test in (spearmanr, pearsonr)]
            figures[name].append([*correlations, seconds])
        splits.append(gain_from_splitting(world, centre, case.seed))
    rows = []
    for name, results in figures.items():
        ranks, lines, times = np.array(results).T
        cost = "" if np.isnan(times).any() else f"{1000 * times.mean():,.0f}"
        rows.append([name, _mean_and_each(ranks), _mean_and_each(lines), cost])
    print_table(
        f"{cases[0].data} against exact Shapley values: the mean (and each random seed)",
        ["Measure", "Spearman", "Pearson", "Processor ms"],
        rows,
    )
    print(f"\nSplit in two, the large site has {_mean_and_each(np.array(splits))} times its share.")
    for crowd in CROWDS:
        seconds = timed(partial(centre.marginal, crowd)).seconds
        print(f"The marginal values of {crowd:,} sites take {seconds:.2f} processor seconds.")


def _mean_and_each(values: Array) -> str:
    return f"{values.mean():.2f} ({', '.join(f'{value:.2f}' for value in values)})"
