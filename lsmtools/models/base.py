"""Base classes of the estimators: numeric and categorical columns, and a binary target."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from lsmtools.errors import InputError
from lsmtools.models.factor_summary import summarise_table
from lsmtools.models.targets import find_positive_index, predict_positive
from lsmtools.normalisation import normalise_label

UNSEEN = -1
# A forest predicts 0 or 1 when its trees agree, and those have no finite log-odds.
_MIN_PROBABILITY = 1e-4


def encode_classes(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """Each row's index in `levels`, or `UNSEEN`. Labels match regardless of case and spacing.

    >>> encode_classes(pd.Series(["shale ", "Tuff", None]), pd.Index(["Chalk", "Shale"])).tolist()
    [1, -1, -1]
    """
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    classes: Any = column.array if is_categorical else pd.Categorical(column)
    exact = {label: index for index, label in enumerate(levels.tolist())}
    normalised = {normalise_label(label): index for label, index in exact.items()}
    lookup = [
        exact[label] if label in exact else normalised.get(normalise_label(label), UNSEEN)
        for label in classes.categories.tolist()
    ]
    # A missing label has code -1, which indexes the appended entry.
    return np.array([*lookup, UNSEEN], np.min_scalar_type(-len(levels)))[classes.codes]


def _find_used_codes(classes: Any) -> np.ndarray:
    return np.flatnonzero(np.bincount(classes.codes[classes.codes >= 0]))


def _to_array(column: pd.Series) -> np.ndarray:
    is_nullable = not isinstance(column.dtype, np.dtype)
    return column.to_numpy(na_value=np.nan) if is_nullable else column.to_numpy()


def get_columns(table: np.ndarray) -> np.ndarray:
    """The contiguous columns of `table`. They are always read-only, so numba compiles once."""
    columns = np.asfortranarray(table).T
    columns.flags.writeable = False
    return columns


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier for which `category` columns are classes, matched by label.

    Subclasses see one float array. A class column holds indices into `levels_[column]`, the
    labels met in training, and `UNSEEN` for any other.

    They learn a target of 1 for a landslide, whatever its label, and their tables and summaries
    describe landslides. `predict_proba`, `decision_function` and `coef_` follow the sorted
    `classes_`, as scikit-learn requires.
    """

    @property
    def _landslide_sign(self) -> int:
        """-1 if the landslide label is first in `classes_`, else 1."""
        try:
            return 1 if find_positive_index(self.classes_) else -1
        except InputError:  # scikit-learn fits any two labels; maps and scores refuse these
            return 1

    def _fit_table(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The training table, and the target as 0 and 1."""
        columns = pd.DataFrame(X).items() if isinstance(X, pd.DataFrame) else []
        self.levels_: dict[int, pd.Index] = {
            index: column.dtype.categories[_find_used_codes(column.array)]
            for index, (_, column) in enumerate(columns)
            if isinstance(column.dtype, pd.CategoricalDtype)
        }
        validate_data(self, X, y, skip_check_array=True)
        table, y = check_X_y(self._encode_classes(X), y, dtype=np.float64, estimator=self)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError(f"y must hold landslides and absences, got one class: {y[0]}.")
        return table, (y == self.classes_[:: self._landslide_sign][1]).astype(np.intp)

    def _encode_table(self, X: Any) -> np.ndarray:
        """New rows, coded as the training table was."""
        check_is_fitted(self)
        if not isinstance(X, pd.DataFrame):
            if self.levels_:
                raise ValueError(
                    f"X must be a DataFrame for class factors, got {type(X).__name__}."
                )
            return validate_data(self, X, dtype=np.float64, reset=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        return check_array(
            self._encode_classes(X), dtype=np.float64, estimator=self, input_name="X"
        )

    def _encode_classes(self, X: Any) -> Any:
        """A DataFrame as an array, which scikit-learn validates several times faster."""
        if not isinstance(X, pd.DataFrame) or X.empty:
            return X
        columns = [
            encode_classes(column, self.levels_[i]) if i in self.levels_ else _to_array(column)
            # The constructor drops `attrs`, which pandas would deep-copy for each column.
            for i, (_, column) in enumerate(pd.DataFrame(X).items())
        ]
        return np.stack(columns, dtype=np.result_type(float, *columns)).T

    def _get_factor_names(self) -> list[str]:
        fallback = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", fallback))

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        order = slice(None, None, self._landslide_sign)  # a tie goes to the negative class
        return self.classes_[order][probabilities[:, order].argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class OddsClassifier(TableClassifier):
    """A classifier whose `decision_function` is the log-odds of the second of `classes_`."""

    def decision_function(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))


def predict_finite_log_odds(model: Any, X: Any) -> np.ndarray:
    """Any fitted classifier's log-odds of a landslide."""
    if isinstance(model, OddsClassifier):
        return predict_positive(model, X, "decision_function")
    probability = predict_positive(model, X).astype(float)
    return logit(probability.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))


class LinearLogit(TableClassifier):
    """Log-odds that add up: a slope per number and a term per class, on the input scale.

    `coef_` has shape (1, terms), in the order of `terms_`. An unseen class adds nothing.
    """

    coef_: np.ndarray
    intercept_: np.ndarray

    def _fit_table(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        table, target = super()._fit_table(X, y)
        rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(table, copy=False)
        # `save_model` records this, so that a loaded model can refuse other units.
        self.training_summary_ = summarise_table(rows.set_axis(self._get_factor_names(), axis=1))
        return table, target

    @property
    def terms_(self) -> pd.MultiIndex:
        """(factor, class) for each coefficient; the class is "" for a number."""
        terms = [
            (name, level)
            for index, name in enumerate(self._get_factor_names())
            for level in self.levels_.get(index, [""])
        ]
        return pd.MultiIndex.from_tuples(terms, names=["factor", "class"])

    def coefficients(self) -> pd.Series:
        """Return the coefficients of a landslide's log-odds, as a Series by factor and class."""
        return pd.Series(
            self._landslide_sign * self.coef_[0], index=self.terms_, name="coefficient"
        )

    def decision_function(self, X: Any) -> np.ndarray:
        table = self._encode_table(X)
        return sum(self._iterate_contributions(table), np.full(len(table), self.intercept_[0]))

    def _iterate_contributions(self, table: np.ndarray) -> Iterator[np.ndarray]:
        """What each factor adds to the log-odds."""
        start = 0
        for index, column in enumerate(table.T):
            if index in self.levels_:
                stop = start + len(self.levels_[index])
                yield np.append(self.coef_[0, start:stop], 0.0)[column.astype(np.intp)]
            else:
                stop = start + 1
                yield self.coef_[0, start] * column
            start = stop

    def predict_proba(self, X: Any) -> np.ndarray:
        probability = expit(self.decision_function(X))
        return np.column_stack([1 - probability, probability])

    def format_formula(self, digits: int = 4) -> str:
        """Write the fitted model as text, a factor to a line.

        A class factor adds the term of a cell's class.

        Parameters
        ----------
        digits : int
            The number of significant digits.

        Returns
        -------
        str
        """
        check_is_fitted(self)
        lines = [f"log-odds = {self._landslide_sign * self.intercept_[0]:.{digits}g}"]
        values = iter(self.coefficients())
        for index, factor in enumerate(self._get_factor_names()):
            if index in self.levels_:
                terms = (f"{label}: {next(values):.{digits}g}" for label in self.levels_[index])
                line = f"+ {factor} {{{', '.join(terms)}}}"
            else:
                slope = next(values)
                line = f"{'-' if slope < 0 else '+'} {abs(slope):.{digits}g} × {factor}"
            lines.append(textwrap.fill(line, 88, initial_indent="  ", subsequent_indent=" " * 6))
        return "\n".join(lines)

    def compute_importance(self, X: pd.DataFrame) -> pd.Series:
        """Compute the standard deviation of each factor's contribution to the log-odds.

        Unlike a coefficient, this compares numbers in any units with class maps.

        Parameters
        ----------
        X : pandas.DataFrame
            The factors of the rows over which the contributions vary.

        Returns
        -------
        pandas.Series
            One value per factor, in log-odds.
        """
        sds = [part.std() for part in self._iterate_contributions(self._encode_table(X))]
        return pd.Series(sds, pd.Index(self._get_factor_names(), name="factor"), name="importance")

    @staticmethod
    def average_fits(models: Iterable[LinearLogit]) -> LinearLogit:
        """Average the coefficients of linear logistic models, and so their log-odds.

        Terms are matched by factor and class label, and count 0 in a model that lacks them.

        Parameters
        ----------
        models : iterable
            Fitted `LassoLogisticCV` or `LogisticMLE` models, with the same two labels.

        Returns
        -------
        model
            A model that predicts and can be saved, but not refitted. It takes the factors in the
            order in which they first appear, its `feature_names_in_`.
        """
        models = list(models)
        if not models:
            raise InputError("models must hold at least 1 model, got 0.")
        if len(outcomes := {tuple(model.classes_.tolist()) for model in models}) > 1:
            raise InputError(f"models must share their classes_, got {list(outcomes)}.")
        totals: dict[str, dict[Any, float]] = {}
        is_categorical_by_name: dict[str, bool] = {}
        for model in models:
            values = iter(model.coef_[0])
            for index, name in enumerate(model._get_factor_names()):
                is_categorical = index in model.levels_
                if is_categorical_by_name.setdefault(name, is_categorical) != is_categorical:
                    raise InputError(f"`{name}` is a number in one model and classes in another.")
                terms = totals.setdefault(name, {})
                for label in model.levels_.get(index, [""]):
                    terms[label] = terms.get(label, 0.0) + next(values)

        mean = _AverageLogit()
        mean.classes_, mean.n_features_in_ = models[0].classes_, len(totals)
        if hasattr(models[0], "feature_names_in_"):
            mean.feature_names_in_ = np.array(list(totals), dtype=object)
        mean.levels_ = {
            index: pd.Index(list(terms))
            for index, (name, terms) in enumerate(totals.items())
            if is_categorical_by_name[name]
        }
        mean.coef_ = np.array([[v for terms in totals.values() for v in terms.values()]]) / len(
            models
        )
        mean.intercept_ = np.mean([model.intercept_ for model in models], axis=0)
        return mean


class _AverageLogit(LinearLogit):
    """scikit-learn predicts only with objects that have a `fit`."""

    def fit(self, X: Any, y: Any) -> Self:
        raise TypeError("An average cannot be refitted: fit its members and average them again.")
