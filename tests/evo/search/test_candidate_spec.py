import hashlib
import json

import pytest
from pydantic import ValidationError

from evo.config.loading import load_search_config
from evo.search.decisions import NewCandidate, RoundDecision, dump_decision
from evo.search.plan import SearchPlan
from evo.search.training_runs import TrainingRunKey
from evo.spaces.candidate import CandidateSpec
from tests.evo.search.synthetic import SETTINGS

HYPERPARAMETERS = {"learning_rate": 0.5, "hidden": [8]}


def test_the_key_is_canonical_and_equals_the_reward_without_hyperparameters():
    spec = CandidateSpec("won", HYPERPARAMETERS)
    assert spec.key == 'won {"hidden": [8], "learning_rate": 0.5}'
    assert CandidateSpec("won").key == "won"
    assert (
        len({spec, CandidateSpec("won", dict(reversed(HYPERPARAMETERS.items()))), CandidateSpec("won")}) == 2
    )


def test_changing_the_reward_of_a_training_run_keeps_its_hyperparameters():
    key = TrainingRunKey("search", CandidateSpec("won", HYPERPARAMETERS), ("robot",))
    assert key.with_reward("hit").spec == CandidateSpec("hit", HYPERPARAMETERS)


def test_hyperparameters_reach_the_journal_the_job_key_and_the_learner():
    config = load_search_config(SETTINGS, {"search.seeds": 1, "learner.seats": 16})
    candidates = [
        NewCandidate("c0", "won", None, ["win"], inherits=False),
        NewCandidate("c1", "won", None, ["win"], inherits=False, hyperparameters=HYPERPARAMETERS),
    ]
    decision = json.loads(json.dumps(dump_decision(RoundDecision([], candidates))))
    assert list(decision["born"][0]) == ["id", "reward", "parent", "goals", "inherits"]
    default_job, tuned_job = SearchPlan(config, [0]).apply(decision).jobs
    assert default_job.key == f"search/{hashlib.sha256(b'won').hexdigest()[:16]}/robot/0/100" != tuned_job.key
    assert default_job.spec.algorithm == config.learner
    learner = tuned_job.spec.algorithm
    assert (learner.learning_rate, learner.hidden, learner.seats) == (0.5, (8,), 16)


def test_invalid_hyperparameters_are_rejected():
    with pytest.raises(ValidationError, match='Did you mean "learning_rate"'):
        load_search_config(SETTINGS).resolve_learner(CandidateSpec("won", {"learning_rat": 0.5}))
