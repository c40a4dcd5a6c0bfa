import gc

from predictor import Predictor
from predictor.search.distribution_cache import (
    MAX_CACHED_DISTRIBUTIONS,
    DistributionBudget,
    DistributionStore,
)


def test_the_least_recently_used_store_is_evicted_first():
    budget = DistributionBudget()
    first, second, third = (
        DistributionStore.fromkeys(range(MAX_CACHED_DISTRIBUTIONS // 2)) for _ in range(3)
    )
    for store in first, second, first, third:
        budget.evict_excess(store)
    assert [len(first), len(second), len(third)] == [
        MAX_CACHED_DISTRIBUTIONS // 2,
        0,
        MAX_CACHED_DISTRIBUTIONS // 2,
    ]
    third.update(dict.fromkeys(range(2 * MAX_CACHED_DISTRIBUTIONS)))
    budget.evict_excess(third)
    assert (list(first), list(third)) == (
        [],
        list(range(MAX_CACHED_DISTRIBUTIONS, 2 * MAX_CACHED_DISTRIBUTIONS)),
    )


def test_a_garbage_collected_store_frees_its_budget():
    budget = DistributionBudget()
    live_store = DistributionStore.fromkeys(range(MAX_CACHED_DISTRIBUTIONS))
    budget.evict_excess(live_store)
    budget.evict_excess(DistributionStore.fromkeys(range(1)))
    gc.collect()
    budget.evict_excess(last := DistributionStore.fromkeys(range(1)))
    assert (len(live_store), len(last)) == (MAX_CACHED_DISTRIBUTIONS - 1, 1)


def test_eviction_by_another_predictor_changes_no_result(model):
    predictor, other = Predictor(model), Predictor(model)
    predictor.predict("Please pass the s")
    for text in "It is ", "We went to the ", "My ", "Have you seen her ", "They ":
        other.predict(text, 12)
    rows = predictor.rows
    assert predictor.predict("Please pass the sa") == other.predict("Please pass the sa")
    assert predictor.rows > rows
