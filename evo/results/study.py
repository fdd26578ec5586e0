"""A study loaded from its run directory."""

import statistics
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from evo.config.loading import read_study_config
from evo.config.study_jobs import get_job_key, list_stop_steps, list_trial_batches
from evo.errors import InputError
from evo.paths import PathName
from evo.results.score import INTERVAL_KEYS, Score
from evo.results.stored_run import Json, StoredRun
from evo.results.tables import Table
from workers.arrays import StateDict, get_substate
from workers.feedback.episode_statistics import (
    END_STEP_COLUMN,
    EVALUATION,
    FEEDBACK_COUNT_KEY,
    TRAINING,
    TRIAL_COLUMN,
)
from workers.feedback.teachers import RecordedTeacherConfig
from workers.formulas.parsing import parse
from workers.jobs.feedback_training import EPISODES_ARTIFACT
from workers.jobs.pretraining import ENCODER_ARTIFACT
from workers.jobs.training import POLICY_ARTIFACT
from workers.suggestions import format_unknown_name

CURVE_POINTS = 30


class Study(StoredRun):
    """The results of feedback learners. Confidence intervals are over independent trials."""

    def __init__(self, path: PathName) -> None:
        super().__init__(path)
        self.config = read_study_config(self._state.header.config)
        self._is_recorded = isinstance(self.config.trainer, RecordedTeacherConfig)
        self.result = EVALUATION if self._is_recorded else self.config.study.result
        """The reported fitness: `training` (the last training episodes) or `fresh` (evaluation episodes)."""

    def __repr__(self) -> str:
        return f"<Study {self.path}: {self.status}, {len(self.config.learners)} learners>"

    @cached_property
    def learners(self) -> dict[str, Json]:
        """Each learner's result, by label. `mean` is None for pending and failed learners."""
        return {label: self._summarize_learner(label) for label in self.config.learners}

    def learner(self, label: str) -> Json:
        if label not in self.learners:
            raise InputError(format_unknown_name("learner", label, self.learners))
        return self.learners[label]

    def summary(self) -> Json:
        """Return the data that `evo show --json` prints."""
        encoder = self.results.get(ENCODER_ARTIFACT)
        return {
            **self._get_status_fields(self.config.environment),
            "study": {
                **self.config.study.model_dump(mode="json"),
                "steps": self.config.steps,
                "direction": self.config.study.get_direction(),
                "result": self.result,
            },
            "encoder": encoder.metrics.get(ENCODER_ARTIFACT) if encoder else None,
            "learners": self.learners,
            "published": [published.model_dump() for published in self.config.published],
            "cost": self.cost,
        }

    def tables(self) -> dict[str, Table]:
        learners = [{**learner, "learner": label} for label, learner in self.learners.items()]
        scores = (
            {**learner, "measure": measure, "trial": trial, "fitness": fitness}
            for learner, measure in product(learners, (TRAINING, EVALUATION))
            for trial, fitness in enumerate((learner[measure] or {}).get("by_trial", []))
        )
        curves = ({**learner, **point} for learner in learners for point in learner["curve"])
        columns = ("learner", "name", "trainer", "simulated", "steps", "feedbacks")
        return {
            "scores": Table(("learner", "trainer", "measure", "trial", "fitness"), scores),
            "learners": Table((*columns, *INTERVAL_KEYS), learners),
            "curves": Table(("learner", "steps", *INTERVAL_KEYS), curves),
        }

    def weights(self, label: str, *, trial: int = 0) -> StateDict:
        """Return a trial's policy, as a ReLU MLP over observations or the encoder's latents.

        Evaluation took the argmax of its outputs or, with `greedy: false`, sampled from their softmax.
        """
        self.learner(label)
        for trials in list_trial_batches(self.config):
            key = get_job_key(label, trials, self.config.steps)
            if trial in trials and key in self.results and POLICY_ARTIFACT in self.results[key].files:
                return get_substate(load(self.read_artifact(key, POLICY_ARTIFACT)), str(trial - trials.start))
        raise InputError(f'{self.path} has no policy for trial {trial} of "{label}".')

    def _summarize_learner(self, label: str) -> Json:
        config = self.config
        summary: Json = {
            **Score().interval_to_json(),
            "name": config.learners[label].name,
            "trainer": str(config.get_teacher(label)),
            "simulated": not self._is_recorded,
            "steps": 0,
            "feedbacks": 0,
            TRAINING: None,
            EVALUATION: None,
            "curve": [],
        }
        keys = {
            stop_step: [get_job_key(label, trials, stop_step) for trials in list_trial_batches(config)]
            for stop_step in list_stop_steps(config)
        }
        results = (
            self.results[key] for batch_keys in keys.values() for key in batch_keys if key in self.results
        )
        if failure := next((result.failure for result in results if result.failure), None):
            return summary | {"failure": failure}
        steps = max(
            (
                stop_step
                for stop_step, batch_keys in keys.items()
                if all(key in self.results for key in batch_keys)
            ),
            default=0,
        )
        if not steps:
            return summary
        artifacts = [load(self.read_artifact(key, EPISODES_ARTIFACT)) for key in keys[steps]]
        summary |= {
            "steps": steps,
            "feedbacks": float(
                np.concatenate([artifact[FEEDBACK_COUNT_KEY] for artifact in artifacts]).mean()
            ),
        }
        # With a recording, the training episodes are the recorded agent's, not this learner's.
        training = [] if self._is_recorded else _split_by_trial(artifacts, TRAINING)
        summary["curve"] = list(self._compute_curve(training, steps))
        if steps == config.steps:
            last_episodes = [
                _select_rows(episodes, slice(-config.study.last_episodes, None)) for episodes in training
            ]
            summary |= {
                TRAINING: self._summarize_episodes(last_episodes),
                EVALUATION: self._summarize_episodes(_split_by_trial(artifacts, EVALUATION)),
            }
            score = summary[self.result]
            failure = f"the fitness {config.study.fitness} is undefined for a trial"
            if self.result == TRAINING and not all(
                len(episodes[END_STEP_COLUMN]) for episodes in last_episodes
            ):
                failure = "a trial finished no episode. Raise study.steps"
            summary |= {name: score[name] for name in INTERVAL_KEYS} if score else {"failure": failure}
        return summary

    def _compute_curve(self, trials: Sequence[StateDict], steps: int) -> Iterator[Json]:
        """Yield the learning curve's points.

        Each point covers the episodes that ended since the previous point or, for a trial with none, its
        latest episode.
        """
        boundaries = np.unique(np.linspace(0, self.config.steps, CURVE_POINTS + 1).round())
        episode_counts = [
            np.searchsorted(episodes[END_STEP_COLUMN], boundaries, side="right") for episodes in trials
        ]
        for point in range(1, np.searchsorted(boundaries, steps, side="right")):
            row_ranges = [
                slice(min(count[point - 1], max(count[point] - 1, 0)), count[point])
                for count in episode_counts
            ]
            if score := self._summarize_episodes(list(map(_select_rows, trials, row_ranges))):
                yield {"steps": int(boundaries[point]), **{name: score[name] for name in INTERVAL_KEYS}}

    def _summarize_episodes(self, trials: Sequence[StateDict]) -> Json | None:
        if not trials or not all(len(episodes[END_STEP_COLUMN]) for episodes in trials):
            return None
        names = sorted(trials[0].keys() - {TRIAL_COLUMN, END_STEP_COLUMN})
        means = {name: np.array([episodes[name].mean() for episodes in trials]) for name in names}
        fitness = np.broadcast_to(parse(self.config.study.fitness).evaluate(means), len(trials))
        score = Score.from_values(fitness.tolist())
        if not score.has_values:
            return None
        metrics = {
            name: statistics.fmean(values) for name, values in means.items() if np.isfinite(values).all()
        }
        return {**score.to_json("by_trial"), "metrics": metrics}


def _split_by_trial(artifacts: Sequence[StateDict], prefix: str) -> list[StateDict]:
    """Return one table of episodes per trial, from the arrays under `prefix`."""
    tables = [(get_substate(artifact, prefix), len(artifact[FEEDBACK_COUNT_KEY])) for artifact in artifacts]
    return [
        _select_rows(table, table[TRIAL_COLUMN] == trial) for table, count in tables for trial in range(count)
    ]


def _select_rows(table: StateDict, rows: slice | NDArray[np.bool_]) -> StateDict:
    return {name: column[rows] for name, column in table.items()}
