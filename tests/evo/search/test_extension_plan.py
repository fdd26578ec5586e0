"""Which jobs the finals of an extension submit."""

from evo.config.loading import load_search_config
from evo.search.plan import SearchPlan
from tests.evo.search.synthetic import SETTINGS, simulate_job


def test_new_survivors_train_against_the_league_of_the_reused_baselines():
    config = load_search_config(SETTINGS, {"goals.win.training": ["robot", "league"], "search.mutations": 0})
    plan, results, pools_by_finals = SearchPlan(config, [0, 36]), {}, []
    while (decision := plan.decide(results)) is not None:
        jobs = plan.apply(decision).jobs
        assert not results.keys() & {job.key for job in jobs}
        results |= {job.key: simulate_job(job) for job in jobs}
        if "survivors" in decision:
            pools_by_finals.append({job.spec.pool for job in jobs if job.inputs})
    first_pools, second_pools = pools_by_finals
    assert len(first_pools) == config.search.seeds
    assert second_pools == first_pools
