"""What the folds' models show: held-out scores, factor importance and response curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lsmtools.factors.multiscale import group_factor_families
from lsmtools.models.base import predict_finite_log_odds
from lsmtools.models.targets import encode_labels
from lsmtools.sites.spec import GROUP_COLUMN, LANDSLIDE_ID
from lsmtools.validation.fold_scores import FoldFit, has_min_class_count
from lsmtools.validation.intervals import DRAWS, average_test_sets, draw_blocks, resample_test_set
from lsmtools.validation.map_model import MapModel
from lsmtools.validation.roc import auroc

Families = Mapping[str, Sequence[str]]


class FoldModels:
    """One model's fits in a cross-validation: held-out scores, importance, response, uncertainty.

    Factors are grouped by what they measure, whatever the scale. Shuffled alone, slope at one scale
    would seem irrelevant, since the next scale substitutes for it.

    Parameters
    ----------
    fits : list
        The folds' models and test rows, from `Evaluation.get_fits`.
    titles : dict, optional
        Each factor's title, as from `factors.titles`.
    offset : float
        A constant to add to the log-odds, such as that of `predict_calibrated_map`.

    Attributes
    ----------
    families : dict
        The model's factors by family: Slope, Convexity, Roughness, Aspect and Drainage. Any other
        factor is listed under its own title.

    Examples
    --------
    One fold's model gives odds of 3, and the other's of 1/3.

    >>> from lsmtools.models import LogisticMLE
    >>> X = pd.DataFrame({"slope": [30] * 4})
    >>> cells = pd.DataFrame({"x": [0, 900], "y": 0, "slope": 30})
    >>> first, second = (LogisticMLE().fit(X, y) for y in ([1, 1, 1, 0], [1, 0, 0, 0]))
    >>> models = FoldModels([FoldFit(first, cells[:1]), FoldFit(second, cells[1:])])
    >>> np.exp(models.predict_log_odds(cells)).round(2).tolist(), models.families
    ([3.0, 0.33], {'Slope': ['slope']})
    >>> models.compute_jackknife_factor(cells).round(2).tolist()
    [3.0, 3.0]
    """

    def __init__(
        self, fits: Sequence[FoldFit], titles: Mapping[str, str] | None = None, offset: float = 0.0
    ) -> None:
        self.fits, self.offset = fits, offset
        self.models = [fit.model for fit in fits if fit.model is not None]
        names = self.models[0].feature_names_in_ if self.models else []
        self.feature_names_in_ = list(names)  # the factors that `predict_map` reads
        self.families = group_factor_families({n: (titles or {}).get(n, n) for n in names})

    def predict_log_odds(self, cells: pd.DataFrame) -> np.ndarray:
        """Predict each cell's log-odds with the model that held it out, as `find_folds` says.

        Parameters
        ----------
        cells : pandas.DataFrame
            The factors, and the cells' locations.

        Returns
        -------
        numpy.ndarray
            The log-odds, with NaN where that fold has no model.
        """
        folds, log_odds = self.find_folds(cells), np.full(len(cells), np.nan)
        for index, (model, _) in enumerate(self.fits):
            if model is not None and (is_in_fold := folds == index).any():
                log_odds[is_in_fold] = predict_log_odds(model, cells[is_in_fold]) + self.offset
        return log_odds

    def find_folds(self, cells: pd.DataFrame) -> np.ndarray:
        """Find the fold that held out each cell, or its landslide, group or nearest sample row.

        Parameters
        ----------
        cells : pandas.DataFrame
            Any of `row` and `col`, `landslide_id`, `x` and `y`, and `fold_group`.
        """
        tests = pd.concat([fit.test.assign(fold=index) for index, fit in enumerate(self.fits)])
        folds = np.arange(len(cells)) % len(self.fits)  # no model has seen an unsampled row
        keys = [[GROUP_COLUMN], [LANDSLIDE_ID], ["row", "col"]]
        if "x" in cells:
            nearest = KDTree(tests[["x", "y"]]).query(cells[["x", "y"]])[1]
            folds, keys = tests["fold"].to_numpy()[nearest], keys[1:]
        for key in keys:
            if set(key) <= set(cells) & set(tests):
                matches = cells[key].merge(tests[[*key, "fold"]].drop_duplicates(key), how="left")
                folds = np.where(matches["fold"].isna(), folds, matches["fold"]).astype(int)
        return folds

    def compute_jackknife_factor(self, cells: pd.DataFrame) -> np.ndarray:
        """Compute the factor by which each cell's odds are uncertain, by the jackknife over folds.

        The folds' models share most of their training rows, so their plain SD would be too small.

        Parameters
        ----------
        cells : pandas.DataFrame
            The factors. For a map, give this method's name to `predict_map`.

        Returns
        -------
        numpy.ndarray
            The exponential of the standard error of each cell's log-odds.
        """
        log_odds = [predict_log_odds(model, cells) for model in self.models]
        return np.exp(np.sqrt((len(log_odds) - 1) * np.var(log_odds, axis=0)))

    def compute_permutation_importance(self, shuffles: int = 5, seed: int = 0) -> pd.DataFrame:
        """Compute the AUROC lost in each held-out fold when a family is shuffled there.

        A factor that is constant across a fold has no importance within it.

        Parameters
        ----------
        shuffles : int
            The number of shuffles to average.
        seed : int
            The seed of the shuffles.

        Returns
        -------
        pandas.DataFrame
            A column per family, and a row per fold with a model and five test rows of each class.
        """
        losses = []
        for test, scores in self._score_shuffled(shuffles, seed):
            baseline, *aurocs = (auroc(test["landslide"], column) for column in scores.T)
            losses.append(baseline - np.reshape(aurocs, (-1, shuffles)).mean(axis=1))
        return pd.DataFrame(losses, columns=list(self.families))

    def resample_importance(self, shuffles: int = 5, seed: int = 0) -> pd.DataFrame:
        """Draw the mean of `compute_permutation_importance` by a spatial block bootstrap.

        Parameters
        ----------
        shuffles : int
            The number of shuffles to average.
        seed : int
            The seed of the shuffles and of the bootstrap.

        Returns
        -------
        pandas.DataFrame
            A column per family and a row per `draw`, for `summarise_draws`.
        """
        if not (folds := list(self._score_shuffled(shuffles, seed))):
            return pd.DataFrame(np.nan, DRAWS, list(self.families))
        tests, scores = zip(*folds, strict=True)
        rows = pd.concat(tests)
        indices = np.split(np.arange(len(rows)), np.cumsum(list(map(len, tests)))[:-1])
        labels, blocks = encode_labels(rows["landslide"]), draw_blocks(rows, None, seed)
        test_sets = zip(indices, scores, strict=True)
        aurocs = average_test_sets([resample_test_set(*s, labels, blocks) for s in test_sets])
        losses = aurocs[:, :1] - aurocs[:, 1:].reshape(len(DRAWS), -1, shuffles).mean(axis=2)
        return pd.DataFrame(losses, DRAWS, list(self.families))

    def _score_shuffled(self, shuffles: int, seed: int) -> Iterator[tuple[Any, np.ndarray]]:
        """Each fold's test rows, and their log-odds: a column as they are, then one per shuffle."""
        for model, test in self.fits:
            if model is not None and has_min_class_count(test["landslide"]):
                generator = np.random.default_rng(seed)
                shuffled = _predict_shuffled(model, test, self.families, shuffles, generator)
                yield test, np.vstack([predict_log_odds(model, test), *shuffled]).T

    def compute_response(
        self, rows: pd.DataFrame, factor: str, bins: int = 12, seed: int = 0
    ) -> pd.DataFrame:
        """Compute how the mean log-odds change as a factor is set to each of its values.

        This is partial dependence, except that the factor's family moves with it: the values come
        together from real cells in one bin or class of the factor. Moving it alone would ask the
        model about cliffs that are flat at the next scale.

        Parameters
        ----------
        rows : pandas.DataFrame
            The factors of background cells.
        factor : str
            The column to vary.
        bins : int
            The number of quantile bins of a numeric factor.
        seed : int
            The seed of the cells that are drawn.

        Returns
        -------
        pandas.DataFrame
            A row per model, and a column per class or bin's median. 0 is the mean over `rows`.
        """
        generator = np.random.default_rng(seed)
        family = next((names for names in self.families.values() if factor in names), [factor])
        is_class = isinstance(rows[factor].dtype, pd.CategoricalDtype)
        ranks = rows[factor] if is_class else np.ceil(bins * rows[factor].rank(pct=True))
        base = rows.sample(min(len(rows), 300), random_state=generator)
        factor_values, shares, tables = [], [], []
        for label, donors in rows.groupby(ranks, observed=True):
            factor_values.append(label if is_class else donors[factor].median())
            shares.append(len(donors) / len(rows))
            drawn = donors.sample(len(base), replace=True, random_state=generator)
            tables.append(base.assign(**{name: drawn[name].array for name in family}))
        table = pd.concat(tables)
        log_odds = np.array([predict_log_odds(model, table) for model in self.models])
        curves = log_odds.reshape(len(self.models), len(shares), -1).mean(axis=2)
        centred = curves - (curves @ shares)[:, None]
        return pd.DataFrame(centred, columns=pd.Index(factor_values, name=factor))


def predict_log_odds(model: Any, rows: pd.DataFrame) -> np.ndarray:
    """Predict a landslide's log-odds with any fitted classifier.

    A probability of 0 or 1, as a forest may give, is first clipped to within 0.0001 of it.

    Parameters
    ----------
    model : estimator
        A classifier that was fitted on a DataFrame.
    rows : pandas.DataFrame
        Its factors. Other columns are ignored.

    Returns
    -------
    numpy.ndarray
        Finite log-odds.

    Examples
    --------
    >>> from lsmtools.models import LogisticMLE
    >>> rows = pd.DataFrame({"slope": 30, "landslide": [1, 1, 1, 0]})
    >>> model = LogisticMLE().fit(rows[["slope"]], rows["landslide"])
    >>> np.exp(predict_log_odds(model, rows[:1])).round(2).tolist()
    [3.0]
    """
    if isinstance(model, MapModel):
        return model.decision_function(rows)
    return predict_finite_log_odds(model, rows[model.feature_names_in_])


def compute_influence(
    model: Any, rows: pd.DataFrame, families: Families, seed: int = 0
) -> pd.Series:
    """Compute how much each factor moves the log-odds, by shuffling its family.

    It needs no outcome, so it also credits a factor that differs only between regions.

    Parameters
    ----------
    model : estimator
        A classifier that was fitted on a DataFrame.
    rows : pandas.DataFrame
        The factors.
    families : dict
        The columns of each family, by its name.
    seed : int
        The seed of the shuffle.

    Returns
    -------
    pandas.Series
        By factor: the SD of its family's effect, over the square root of the family's size.

    Examples
    --------
    The log-odds are -1.1 in half of the rows, and 1.1 in the others.

    >>> from lsmtools.models import LogisticMLE
    >>> rows = pd.DataFrame({"slope": ([10] * 4 + [30] * 4) * 500})
    >>> model = LogisticMLE().fit(rows, [1, 0, 0, 0, 1, 1, 1, 0] * 500)
    >>> compute_influence(model, rows, {"slope": ["slope"]}).round(1).to_dict()
    {'slope': 1.1}
    """
    baseline = predict_log_odds(model, rows)
    shuffled = _predict_shuffled(model, rows, families, 1, np.random.default_rng(seed))
    deviations = (np.std(log_odds - baseline) / np.sqrt(2) for log_odds in shuffled)
    pairs = zip(families.values(), deviations, strict=True)
    return pd.Series({name: sd / np.sqrt(len(names)) for names, sd in pairs for name in names})


def _predict_shuffled(
    model: Any,
    rows: pd.DataFrame,
    families: Families,
    shuffle_count: int,
    generator: np.random.Generator,
) -> Iterator[np.ndarray]:
    """For each family, the log-odds of the rows under each shuffle, one row per shuffle."""
    copies = pd.concat([rows[model.feature_names_in_]] * shuffle_count)
    order = np.concatenate([generator.permutation(len(rows)) for _ in range(shuffle_count)])
    for names in families.values():
        table = copies.assign(**{name: rows[name].array[order] for name in names})
        yield predict_log_odds(model, table).reshape(shuffle_count, -1)
