"""Can the centre tell from a site's moments whether the site holds a given row?"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.scoring.worth.consortium import Consortium, Figure
from fedcore.moments.feature_map import WIDTH
from fedcore.moments.sketch import Waves, clipped, usual_length
from fedcore.moments.upload import Moments
from fedcore.samples import Array, Samples

KNOWN_ROWS = 10_000
UPPER = np.triu_indices(WIDTH)


class Attacker:
    """A likelihood-ratio test on all parts of the upload, by one who knows the population."""

    def __init__(self, consortium: Consortium, population: Samples) -> None:
        self._map, self._classes = consortium.feature_map, consortium.classes
        self._fit = self._map.own_fit(population, np.arange(len(population)))
        self._waves = Waves(self._map)
        terms, labels = self._terms(population), population.labels
        self._means = np.stack([terms[labels == at].mean(axis=0) for at in range(self._classes)])
        self._covariance = np.cov((terms - self._means[labels]).T)

    def scores(self, moments: Moments, candidates: Samples) -> Array:
        products_noise = moments.products_noise * (1 + np.eye(WIDTH))[UPPER]
        noise = np.concatenate([np.repeat(moments.sums_noise + 1e-6, WIDTH), products_noise])
        sent = np.concatenate([moments.sums.ravel(), moments.products[UPPER]])
        terms = self._terms(candidates) - self._means[candidates.labels]
        weighted = terms @ np.linalg.inv(moments.rows * self._covariance + np.diag(noise))
        from_moments = (weighted * (sent - moments.counts @ self._means - terms / 2)).sum(axis=1)
        waves = self._sketch_terms(candidates)[:, : moments.sketch_length]
        sketch = moments.sketch[: moments.sketch_length]
        return np.asarray(from_moments + (waves * (sketch - waves / 2)).sum(axis=1) / moments.rows)

    def _terms(self, samples: Samples) -> Array:
        """What each row adds to the sums and products."""
        features = self._map.apply(samples.features, np.arange(len(samples))).features
        sums = np.eye(self._classes)[samples.labels][:, :, None] * features[:, None]
        products = features[:, UPPER[0]] * features[:, UPPER[1]]
        return np.hstack([sums.reshape(len(samples), -1), products])

    def _sketch_terms(self, samples: Samples) -> Array:
        rows = self._map.apply(samples.features, np.arange(len(samples)))
        residuals = self._fit.residuals(rows, samples.labels)
        residuals = clipped(residuals, usual_length(residuals))
        residuals /= usual_length(residuals)
        pairs = zip(rows.signature[:, None], residuals[:, None], strict=True)
        return np.stack([self._waves.summed(*pair) for pair in pairs])


def membership(consortium: Consortium) -> Iterator[Figure]:
    """Sites of each size are attacked until 2,000 members and as many strangers are scored."""
    attacker = Attacker(consortium, consortium.samples(consortium.draw(KNOWN_ROWS)))
    pool = consortium.peek(4000)
    for size in (50, 200, 500, 2000):
        scores, labels = [], []
        for start in range(0, 4000, 2 * size):
            both = pool.take(slice(start, start + 2 * size))
            upload = consortium.upload(both.take(slice(size)))
            moments = Moments.from_tensors(upload, consortium.classes)
            scores.append(attacker.scores(moments, consortium.samples(both)).reshape(2, size))
            labels.append(both.labels.reshape(2, size))
        score, label = np.hstack(scores), np.hstack(labels)
        yield Figure(f"AUC at {size:,} rows", _auc(*score), most=0.7)
        if size == 500:
            rare = label == np.bincount(label[0]).argmin()
            yield Figure(
                "The same, within the rarest class", _auc(score[0, rare[0]], score[1, rare[1]])
            )


def _auc(members: Array, strangers: Array) -> float:
    return float(mannwhitneyu(members, strangers).statistic / len(members) / len(strangers))
