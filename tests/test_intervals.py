"""Like-for-like AUROCs and their block bootstrap, against scikit-learn and a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from lsmtools import InputError
from lsmtools.compendium import Chapter
from lsmtools.models import LogisticMLE
from lsmtools.sampling import PredefinedFolds, RandomKFold, SpatialKFold, spatial_folds
from lsmtools.validation import evaluate_models, pool_effects, resample_means, summarise_draws
from lsmtools.validation.intervals import Blocks, resample_test_set

SPLITTERS = {"random": RandomKFold(4), "spatial": SpatialKFold(4)}
ALL_ROWS = {"all": PredefinedFolds("is_test")}


def make_samples(seed=0, row_count=600, trend=0.0):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.uniform(0, 1, (row_count, 2)), columns=["x", "y"])
    table["slope"], table["east"] = generator.normal(size=row_count).round(1), table["x"]
    log_odds = table["slope"] + trend * (table["x"] - 0.5)
    return table.assign(landslide=(generator.logistic(size=row_count) < log_odds) * 1, is_test=True)


def test_metrics_match_sklearn_on_the_same_predictions():
    samples = make_samples(trend=3)
    evaluation = evaluate_models({"m": LogisticMLE()}, samples, SPLITTERS, ["slope", "east"])
    random, spatial = (evaluation.get_predictions(split)["m"] for split in SPLITTERS)
    by_fold = samples.assign(score=random).groupby(spatial_folds(samples, 4))
    expected = {
        ("random", "auroc_within_folds"): np.mean(
            [roc_auc_score(rows["landslide"], rows["score"]) for _, rows in by_fold]
        ),
        ("spatial", "auroc_pooled"): roc_auc_score(samples["landslide"], spatial),
        ("spatial", "auroc"): evaluation.fold_aurocs.loc["spatial", "m"].mean(),
        ("random", "auroc"): evaluation.fold_aurocs.loc["random", "m"].mean(),
    }
    summary = evaluation.summarise_aurocs().set_index(["split", "metric"])
    from_draws = summarise_draws(evaluation.resample_aurocs()["m"])
    assert summary["value"].to_dict() == pytest.approx(expected)
    columns = ["value", "ci_low", "ci_high"]
    pd.testing.assert_frame_equal(from_draws[columns], summary[columns])


def test_unfitted_score_changes_with_scoring_and_not_with_training():
    evaluation = evaluate_models({"east": "east"}, make_samples(trend=6), SPLITTERS)
    draws = evaluation.resample_aurocs()["east"]
    np.testing.assert_allclose(draws["random", "auroc_within_folds"], draws["spatial", "auroc"])
    scoring = summarise_draws(draws["spatial", "auroc_pooled"] - draws["spatial", "auroc"])
    assert scoring["ci_low"].item() > 0


@pytest.mark.parametrize("decimals", [0, 9])
def test_draws_match_weighted_auroc(decimals):
    generator = np.random.default_rng(1)
    samples, labels = make_samples(), generator.choice([0, 1, 2, 4, 5, 6], 600)
    blocks = Blocks(labels, generator.integers(4, size=(5, 7)).astype(float))
    is_landslide, rows = samples["landslide"].to_numpy(bool), generator.permutation(600)[:400]
    score = samples["slope"].to_numpy().round(decimals)[rows]
    scores = np.column_stack([score, np.append(score[1:], np.nan)])
    actual = resample_test_set(rows, scores, is_landslide, blocks).aurocs
    expected = [
        [roc_auc_score(is_landslide[rows], score, sample_weight=weights), np.nan]
        for weights in blocks.weights[:, labels[rows]]
    ]
    np.testing.assert_allclose(actual, expected)


def test_interval_covers_closed_form_auroc_under_clustering():
    """Landslides come in 40 clusters that share a score, so 400 rows are worth 40."""
    expected, covered_count = stats.norm.cdf(1 / np.sqrt(2)), 0
    for seed in range(60):
        generator = np.random.default_rng(seed)
        clusters = np.c_[generator.uniform(size=(40, 2)), generator.normal(1, 1, 40)]
        landslides = clusters.repeat(10, axis=0) + generator.normal(0, 1e-3, (400, 3))
        absences = np.c_[generator.uniform(size=(400, 2)), generator.normal(size=400)]
        samples = pd.DataFrame(np.r_[landslides, absences], columns=["x", "y", "score"])
        samples = samples.assign(landslide=np.repeat([1, 0], 400), is_test=True)
        draws = evaluate_models({"m": "score"}, samples, ALL_ROWS).resample_aurocs(seed=seed)
        low, high = draws["m"].iloc[1:].quantile([0.025, 0.975])
        covered_count += low <= expected <= high
    assert covered_count >= 53  # resampling rows would cover about 35 times


def test_interval_width_is_near_delong_for_independent_rows():
    from lsmtools.validation.comparisons import compare_paired_aurocs

    samples = make_samples(row_count=2000, trend=2)
    expected = compare_paired_aurocs(samples["landslide"], samples["slope"], samples["y"])["se"]
    rows = samples.rename(columns={"y": "north"}).drop(columns="x")
    draws = evaluate_models({"a": "slope", "b": "north"}, rows, ALL_ROWS).resample_aurocs()
    assert summarise_draws(draws["a"] - draws["b"])["se"].item() == pytest.approx(expected, rel=0.2)


def test_draws_are_paired_across_evaluations_and_repeats():
    samples = make_samples()
    repeated = pd.concat([samples.assign(repeat=repeat) for repeat in range(3)])
    once, thrice = (
        evaluate_models({"m": "slope"}, rows, ALL_ROWS).resample_aurocs()
        for rows in (samples, repeated)
    )
    pd.testing.assert_frame_equal(once, thrice)  # copies of the same landslides add no certainty


def test_fold_without_a_fit_is_left_out_for_every_model():
    samples = make_samples().assign(fold=lambda table: (table["x"] * 3).astype(int))
    models, masks = {"fitted": LogisticMLE(), "raw": "slope"}, {"fitted": samples["fold"] == 0}
    evaluation = evaluate_models(
        models, samples, {"s": PredefinedFolds()}, ["slope"], train_mask=masks
    )
    draws = evaluation.resample_aurocs()
    np.testing.assert_allclose(draws["fitted"], draws["raw"])
    assert evaluation.summarise_aurocs()["scored"].tolist() == [2, 3]
    with pytest.raises(InputError, match="train_mask must name"):
        evaluate_models(models, samples, SPLITTERS, train_mask={"fited": masks["fitted"]})


def test_repeat_counts_limit_one_split():
    samples = pd.concat([make_samples(seed).assign(repeat=seed) for seed in range(3)])
    evaluation = evaluate_models({"m": "slope"}, samples, SPLITTERS, repeat_counts={"random": 1})
    assert evaluation.summarise_aurocs()["scored"].tolist() == [4, 4, 12, 3]


@pytest.mark.parametrize("landslide_count", [0, 3, 8])
def test_few_landslides_give_no_interval(landslide_count):
    samples = make_samples().assign(landslide=np.arange(600) < landslide_count)
    evaluation = evaluate_models({"m": "slope"}, samples, ALL_ROWS)
    for summary in evaluation.summarise_aurocs(), summarise_draws(evaluation.resample_aurocs()):
        assert summary["ci_low"].isna().all()
        assert summary["value"].notna().item() == (landslide_count >= 5)


def test_resample_means_matches_standard_error_of_block_means():
    block_means = np.random.default_rng(0).normal(size=25)
    rows = pd.DataFrame({"x": np.arange(250) // 10 * 100 + np.arange(250) % 10, "y": 0})
    draws = resample_means(pd.DataFrame({"v": block_means.repeat(10)}), rows.assign(landslide=1))
    expected = stats.t.interval(0.95, 24, block_means.mean(), stats.sem(block_means))
    actual = summarise_draws(draws).loc["v", ["ci_low", "ci_high"]]
    np.testing.assert_allclose(actual, expected, atol=0.03)


def test_judge_claims_stores_verdicts_and_keeps_text(tmp_path, capsys):
    name = "<b>2012</b>"
    bounds = {"a": (0.001, 0.2), "b": (-0.1, 0.009), "c": (-0.1, 0.2), "d": (np.nan, np.nan)}
    texts = {"paper": "1", "ours": t"On {name}", "check": "Gain"}
    claims = {
        claim: texts | {"effect": {"value": 0.005, "ci_low": low, "ci_high": high}}
        for claim, (low, high) in bounds.items()
    }
    Chapter(out=tmp_path).judge_claims(claims | {"e": texts | {"effect": None}}, "AUROC.")
    table = pd.read_csv(tmp_path / "tables/claims.csv")
    expected = ["supported", "not supported", "inconclusive", "inconclusive", "not tested"]
    assert table["verdict"].tolist() == expected
    assert set(table["ours"]) == {"On <b>2012</b>"}
    assert "On &lt;b&gt;2012" in capsys.readouterr().out


def test_pool_effects_equals_t_interval_for_equally_precise_sites():
    values = np.array([0.05, -0.02, 0.11, 0.03, 0.07])
    pooled = pool_effects(pd.DataFrame({"value": [*values, 9], "se": [0.01] * 5 + [np.nan]}))
    expected = stats.t.interval(0.95, 4, values.mean(), stats.sem(values))
    np.testing.assert_allclose(pooled[["ci_low", "ci_high"]], expected, rtol=1e-4)
    assert pooled["tau"] == pytest.approx(np.sqrt(values.var(ddof=1) - 0.01**2), rel=1e-4)
    assert pooled["sites"] == 5


def test_pool_effects_does_not_narrow_for_chance_agreement():
    pooled = pool_effects(pd.DataFrame({"value": [0.01] * 4, "se": 0.04}))
    assert pooled["ci_high"] == pytest.approx(0.01 + stats.t.ppf(0.975, 3) * 0.02)
