"""The candidate status that `evo show RUN CANDIDATE` prints."""

from evo.config.loading import load_search_config
from evo.results.candidate_status import get_candidate_status
from evo.search.decisions import NewCandidate, RoundDecision, RungDecision
from evo.search.population import Population


def make_decision(id, outcome, *by_seed):
    return RungDecision(id, "win", 0, outcome, "ranked somewhere", sum(by_seed) / len(by_seed), by_seed)


def test_cutoff_is_worst_candidate_kept_in_elimination_round():
    config = load_search_config("smoke")
    population = Population(config)
    initial_candidates = [NewCandidate(f"c{n}", "won", None, ["win"], inherits=False) for n in range(7)]
    for decisions, new_candidates in [
        ([], initial_candidates),
        (
            [
                make_decision("c0", "promoted", 5, 5),
                make_decision("c1", "waiting", 4, 4.02),
                make_decision("c2", "waiting", 4, 4),
            ],
            [],
        ),
        (
            [
                make_decision("c3", "promoted", 9, 9),
                RungDecision("c2", "win", 0, "eliminated", "ranked 4 of 5"),
                make_decision("c4", "eliminated", 1, 1),
            ],
            [],
        ),
        (
            [
                make_decision("c5", "waiting", 4.002, 4.002),
                RungDecision("c1", "win", 0, "promoted", "ranked 3 of 6"),
            ],
            [],
        ),
    ]:
        population.apply(RoundDecision(decisions, new_candidates))

    def get_status(id, goal="win"):
        return get_candidate_status(config, population, population.candidates[id], goal, is_search_over=False)

    # c0 was promoted in an earlier round, and c5 was scored in a later one.
    assert get_status("c2")["cut"] == get_status("c4")["cut"] == {"id": "c1", "fitness": 4.01, "places": 2}
    assert get_status("c2")["why"] == (
        "eliminated at rung 1 (20k steps) in round 2, ranked 4 of 5. It scored 4; "
        "the worst of 2 candidates kept was c1 with 4.01. The difference is not significant on 2 seeds."
    )
    assert get_status("c4")["why"].endswith("It scored 1.0; the worst of 2 candidates kept was c1 with 4.0.")
    assert get_status("c5")["why"] == "waiting at rung 1 (20k steps), ranked 4 of 6 so far."
    assert get_status("c1")["why"].startswith("promoted from rung 1")
    assert get_status("c6")["why"] == "waiting for its first score."
    assert get_status("c6", "lose")["state"] == "not trained"


def test_show_explains_survival_elimination_and_failure(levers, command):
    run = levers("two", "twin", "one", "200*two")
    ids = {candidate["reward"]: candidate["id"] for candidate in run.candidates}
    outputs = {reward: command("show", run.path, id).stdout for reward, id in ids.items()}
    older, younger = sorted(["two", "twin"], key=ids.get)
    assert "high: survived, ranked 1 of 3 at rung 1 (10 steps)." in outputs[older]
    assert "22.0 [22.0, 22.0], better than zero" in outputs[older]
    assert f"was {ids[older]} with 22.0. Ties go to the reward with fewer terms, then to" in outputs[younger]
    assert f"It scored 12.0; the only candidate kept was {ids[older]} with 22.0.\n" in outputs["one"]
    assert "high: failed at rung 1 (10 steps): a reward exceeds 100." in outputs["200*two"]
