import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks.planted import plant
from jhdbm import hdp
from jhdbm.hdp.corpus import from_counts

KEY = jax.random.key(0)
TOPICS = np.eye(3).repeat(10, 1) / 10
COUNTS = np.random.default_rng(0).multinomial(50, TOPICS[np.arange(60) % 3])


def fit(*args, **options):
    return hdp.fit(KEY, *args, progress=False, **options)


@functools.cache
def flat():
    return fit(COUNTS, max_topics=10)


def assert_finds_the_topics(result):
    assert result.topic_weights[:3].sum() > 0.99
    assert (
        sorted(map(sorted, result.top_words(10)[:3].tolist()))
        == np.arange(30).reshape(3, 10).tolist()
    )


@pytest.mark.parametrize("capacity", [10, 50])
def test_topics_follow_the_data_and_not_the_capacity(capacity):
    assert_finds_the_topics(fit(COUNTS, max_topics=capacity))


def test_topics_are_born_from_a_start_with_one():
    assert_finds_the_topics(fit(COUNTS, sweeps=400, max_topics=10, start={"root": np.eye(10)[:1]}))


def test_a_full_model_says_so():
    with pytest.warns(UserWarning, match="full.*max_topics"):
        fit(COUNTS, max_topics=2)


def test_sparse_counts_and_logging_do_not_change_the_result():
    other = fit(
        sparse.coo_matrix(COUNTS.astype(float)),
        max_topics=10,
        callback=lambda _, fit: not len(fit.topics),
    )
    assert_array_equal(other.topics, flat().topics)


def test_rows_keep_their_order_and_an_empty_one_gets_the_prior_mean():
    result = flat()
    found = result.proportions(KEY, [COUNTS[1], 0 * COUNTS[0], COUNTS[2]])
    assert_allclose(found[1], result.base / result.base.sum(), rtol=1e-4)
    assert_allclose((found @ result.topics)[::2], TOPICS[1:], atol=0.04)


def test_storage_follows_the_tokens():
    counts = np.array([[1, 1]] * 1000 + [[0, 0], [4000, 6000]])
    corpus = from_counts(counts)
    assert corpus.words.size < 2 * counts.sum()
    for word in range(2):
        assert_array_equal(corpus.by_document((corpus.words == word).sum(1)), counts[:, word])


def test_perplexity_of_known_topics():
    assert hdp.perplexity(KEY, TOPICS, np.full(3, 1e-3), COUNTS) == pytest.approx(10, rel=1e-3)
    assert hdp.perplexity(KEY, TOPICS.mean(0)[None], np.ones(1), COUNTS) == pytest.approx(
        30, rel=1e-3
    )
    assert flat().perplexity(KEY, COUNTS) < 10.2


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[0.5, 1]], {}, "whole numbers.*0.5"),
        (sparse.csr_array([[-1, 1]]), {}, "whole numbers.*-1"),
        ([1, 2], {}, r"\[documents, words\]"),
        ([[0, 0]], {}, "every count is zero"),
        ([[1e10, 0]], {}, "at most"),
        ([[1, 0]], {"labels": [0, 1]}, "one label for each"),
        ([[1, 0]], {"labels": [0], "start": {"parents": [32]}}, "from 0 to 31"),
    ],
)
def test_bad_input_is_explained(counts, options, message):
    with pytest.raises(ValueError, match=message):
        fit(counts, **options)


def test_words_and_classes_out_of_range_are_refused():
    with pytest.raises(ValueError, match="30 words, got 31"):
        flat().proportions(KEY, np.ones((1, 31)))
    corpus, _ = from_counts([[1, 1]]).labelled([0])
    for field in ("words", "labels"):
        with pytest.raises(ValueError, match=f"Expected {field} from"):
            hdp.Gibbs().init(
                KEY, 0, None, (corpus.replace(**{field: getattr(corpus, field) + 1}),), {}
            )


# Three families use four words each; a class uses a pair of its family's words.
PAIRS = np.array(
    [[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]
)
CLASSES = np.kron(np.eye(3), PAIRS) / 2


def documents(classes, each):
    labels, rng = np.repeat(classes, each), np.random.default_rng(each)
    return np.array(
        [rng.multinomial(40, rng.dirichlet(6 * row + 1e-9)) for row in CLASSES[labels]]
    ), labels


KNOWN = np.delete(np.arange(18), 5)
PRIOR = hdp.Prior(max_topics=24, max_superclasses=20, new_classes=2)


@pytest.mark.parametrize("start", [np.zeros(18, int), np.arange(18)])
def test_the_tree_is_found_from_either_extreme(start):
    counts, labels, parents = plant(101, topics=20, classes=18, superclasses=3)
    result = fit(counts, labels, 400, prior=hdp.Prior(32, 20), start={"parents": start})
    assert adjusted_rand_score(parents, result.parents) > 0.8


def test_the_nested_restaurant_tells_known_from_new():
    counts, labels = documents(KNOWN, 8)
    labelled = np.arange(len(labels)) % 8 < 6
    result = fit(
        counts,
        labels,
        400,
        prior=PRIOR,
        labelled=labelled,
        parents=np.array(["x", "y", "z"])[KNOWN // 6],
    )
    assert_array_equal(result.parents, KNOWN // 6)
    assert (
        np.mean(KNOWN[np.minimum(result.state.sites["labels"], 16)][~labelled] == labels[~labelled])
        > 0.9
    )
    seats = result.classify(
        KEY, 40 * np.array([CLASSES[0], CLASSES[5], np.eye(12)[[0, 4, 8, 9]].mean(0)])
    )
    assert_allclose(
        seats.known.sum(1) + seats.new_class.sum(1) + seats.new_superclass, 1, rtol=1e-5
    )
    assert seats.known[0, 0] > 0.9
    assert seats.new_class[1, 0] > 0.5
    assert seats.new_superclass[2] > 5 * seats.new_superclass[:2].max()
    assert np.all(seats.known[1:].sum(1) < 0.5)
