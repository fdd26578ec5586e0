from evo.config.loading import load_search_config
from scripts.benchmarks.peers.workload import ACTION_COUNT, OBSERVATION_SIZE
from scripts.benchmarks.ppo import WORKLOADS, get_overrides


def test_the_benchmark_runs_both_reference_workloads():
    configs = [load_search_config("benchmark", get_overrides(workload)) for workload in WORKLOADS.values()]
    assert [(config.learner.n_epochs, config.learner.batch) for config in configs] == [(10, 64), (4, 256)]
    for config in configs:
        learner, description = config.learner, config.environment.describe()
        assert (learner.seats * learner.n_steps, learner.hidden) == (2048, (64, 64))
        assert (description.observation_size, description.action_spec.output_size) == (
            OBSERVATION_SIZE,
            ACTION_COUNT,
        )
