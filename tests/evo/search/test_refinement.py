"""The final pick. The last rung's fitness of each reward and seed comes from a table."""

from evo.plans import JobResult
from tests.evo.search.synthetic import SETTINGS, SimulatedSearch, make_failed_result, simulate_job
from workers.jobs.evaluation import get_term_metric

LONG = "won - lost + 0.5*hit + 0.3*moved + 0.1*distance"
SHORT = "won - lost + 0.5*hit + 0.3*moved"


def run_search(fitnesses, initial, refinements, zero_term=None, proposals=1):
    """Three poor rewards set the range of scores to about 100. A fitness of None is a failure."""
    poor = {"-won": [0], "-hit": [0], "-moved": [0]}

    def look_up_fitness(job):
        if not job.key.startswith("search"):
            return simulate_job(job)
        fitness = (poor | fitnesses)[job.spec.reward][int(job.key.split("/")[-2])]
        if fitness is None:
            return make_failed_result(job, "diverged")
        totals = {
            get_term_metric(index): float(term != zero_term)
            for index, term in enumerate(job.spec.evaluation.terms)
        }
        return JobResult(
            job.key, {"robot": {"margin": fitness, "steps": 10, **totals}}, {}, None, job.steps, 0
        )

    settings = {"rungs": [100], "population": 1, "mutations": 0, "seeds": 1, "refinements": refinements}
    overrides = {
        "goals": {"win": SETTINGS["goals"]["win"]},
        "space.weights": {rule: {"low": -1, "high": 1} for rule in SETTINGS["space"]["weights"]},
        "space.initial": [*initial, *poor],
        "search": settings | {"proposals": proposals},
    }
    return SimulatedSearch(overrides, run_job=look_up_fitness)


def pick_reward(*args, **kwargs):
    (reward,) = run_search(*args, **kwargs).list_survivor_rewards("win")
    return reward


def test_the_shorter_of_two_tied_rewards_survives_without_further_training():
    fitnesses = {"won - lost": [100], "won": [99.5]}
    search = run_search(fitnesses, fitnesses, refinements=0)
    assert search.list_survivor_rewards("win") == ["won"]
    assert (
        search.population.candidates["c0"].rung_decisions[-1][1].reason.endswith("c1, which has fewer terms")
    )
    assert pick_reward(fitnesses | {"won": [98]}, fitnesses, refinements=0) == "won - lost"


def test_a_fifth_term_survives_only_if_it_matters():
    assert pick_reward({LONG: [100], SHORT: [97]}, [LONG], refinements=1) == SHORT
    assert pick_reward({LONG: [100], SHORT: [80]}, [LONG], refinements=1) == LONG


def test_a_long_leader_does_not_lose_to_a_worse_reward_that_is_merely_short():
    fitnesses = {LONG: [100, 100], SHORT: [100], "hit": [97, 97]}
    assert pick_reward(fitnesses, [LONG, "hit"], refinements=1) == SHORT


def test_a_term_that_was_always_zero_is_dropped_before_a_weaker_one():
    fitnesses = {"won + 0.1*hit": [100], "0.1*hit": [100]}
    assert pick_reward(fitnesses, ["won + 0.1*hit"], refinements=1, zero_term="won") == "0.1*hit"


def test_seeds_are_added_only_to_close_rivals_and_overturn_a_lucky_lead():
    fitnesses = {"won": [100, 60], "hit": [95, 95]}
    search = run_search(fitnesses, fitnesses, refinements=2)
    assert search.list_survivor_rewards("win") == ["hit"]
    assert [score.cost for score in search.population.ranked_scores["win"][0]] == [-95, -80, 0, 0, 0]


def test_a_narrow_lead_does_not_survive_the_poor_scores_of_similar_rewards():
    unreliable = {
        "won": [100],
        "won + 0.01*distance": [20],
        "won - 0.01*distance": [20],
        "won + 0.01*lost": [20],
    }
    reliable = {
        "hit": [95],
        "hit + 0.01*distance": [90],
        "hit - 0.01*distance": [90],
        "hit + 0.01*lost": [90],
    }
    fitnesses = unreliable | reliable
    assert pick_reward(fitnesses, fitnesses, refinements=0) == "won"
    assert pick_reward(fitnesses, fitnesses, refinements=0, proposals=8) == "hit"


def test_each_wave_of_seeds_has_fewer_contenders():
    fitnesses = {f"{weight}*won": [100, 109, 91, 100] for weight in (0.1, 0.2, 0.3, 0.4, 0.5)}
    search = run_search(fitnesses, fitnesses, refinements=8)
    waves = [each["extra_seeds"] for each in search.decisions if "extra_seeds" in each]
    assert [len(wave) for wave in waves] == [4, 2, 2]


def test_a_clear_leader_gets_no_extra_seed():
    search = run_search({"won": [100]}, ["won"], refinements=4)
    assert len(search.list_training_jobs("search")) == 4


def test_a_leader_that_fails_on_an_extra_seed_is_replaced():
    fitnesses = {"won": [100, None], "hit": [95, 95]}
    assert pick_reward(fitnesses, fitnesses, refinements=2) == "hit"
