import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from jhdbm import evaluate
from jhdbm.datasets import Episode


def test_episodes_keep_within_a_group_and_use_two_sources():
    labels, sources = np.repeat(np.arange(8), 3), np.tile(np.arange(3), 8)
    x = np.column_stack([labels, labels // 4, sources])
    for examples, queries, answers in evaluate.episodes(0, x, labels, 20, 3, labels // 4, sources):
        assert np.all(examples[answers, :2] == queries[:, :2])
        assert [len(set(column)) for column in examples.T] == [3, 1, 1]
        assert len(set(queries[:, 2]) - set(examples[:, 2])) == 1


def test_error_and_its_standard_error():
    right, wrong = (Episode(np.eye(2), 5 * np.eye(2), np.array(a)) for a in ([0, 1], [1, 0]))
    found = evaluate.one_shot_error(evaluate.cosine(np.asarray), [right, right, right, wrong])
    assert found == pytest.approx((0.25, 0.25))


def test_rankings_match_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    truth, table = rng.integers(4, size=60), rng.integers(5, size=(60, 2))
    calls = []

    def scorer(examples, labels, queries):
        calls.append(np.bincount(labels).tolist())
        return table[queries][:, examples[np.unique(labels, return_index=True)[1]]]

    x = np.repeat([0, 1], 3)
    found = evaluate.against_the_rest(scorer, x, x + 2, np.arange(60), truth, (1, 3), draws=2)
    assert calls == [[1] * 4 + [3] * 4]
    for column, new in enumerate((truth == 2, truth == 3)):
        assert found.auroc[:, column] == pytest.approx(roc_auc_score(new, table[:, column]))
        among = roc_auc_score(new[truth > 1], table[truth > 1, column])
        assert found.among_new[:, column] == pytest.approx(among)
    assert found.gini()[3] == pytest.approx((2 * found.auroc.mean() - 1, np.ptp(found.auroc)))
    with pytest.raises(ValueError, match="Lower shots"):
        evaluate.against_the_rest(scorer, x, x + 2, np.arange(60), truth)


def test_calibration_error_is_the_gap_within_each_bin():
    chances = [[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.0, 1.0]]
    assert evaluate.calibration_error(chances, [0, 1, 1, 1]) == pytest.approx((0.8 + 0.4) / 4)


def test_tasks_serve_a_second_scorer_and_nothing_is_not_a_result():
    x, labels = np.eye(3).repeat(2, 0), np.arange(6) // 2
    tasks, scorer = evaluate.episodes(0, x, labels, 5, 3), evaluate.cosine(np.asarray)
    assert [evaluate.one_shot_error(scorer, tasks).mean for _ in range(2)] == [0, 0]
    with pytest.raises(ValueError, match="at least one task"):
        evaluate.one_shot_error(scorer, iter(()))
    with pytest.raises(ValueError, match="NaN"):
        evaluate.one_shot_error(lambda *_: np.full((3, 3), np.nan), tasks)
