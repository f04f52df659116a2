import numpy as np
import pytest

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
