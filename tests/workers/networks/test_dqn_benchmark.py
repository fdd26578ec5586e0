import platform

import pytest

from evo.config.loading import load_search_config
from scripts.benchmarks.dqn import (
    SHAPES,
    get_avx2_variables,
    get_budget_overrides,
    get_overrides,
    sample_free_reward,
)
from scripts.benchmarks.peers.workload import (
    ACTION_COUNT,
    BUFFER_SIZE,
    OBSERVATION_SIZE,
    STEPS_PER_UPDATE,
    TARGET_PERIOD,
    DQNWorkload,
)
from workers.formulas.parsing import parse
from workers.networks.compiled.layout import select_tile_shape


def test_the_preset_and_the_peers_run_the_reference_workload():
    config = load_search_config("benchmark")
    learner, workload = config.learner, DQNWorkload()
    sizes = learner.get_layer_sizes(config.environment.describe())
    assert sizes == (OBSERVATION_SIZE, *workload.hidden, ACTION_COUNT) == (8, 64, 64, 3)
    assert (learner.batch, learner.steps_per_update) == (workload.batch, STEPS_PER_UPDATE) == (256, 64)
    assert (learner.target_period, learner.replay, learner.double) == (
        TARGET_PERIOD,
        BUFFER_SIZE,
        workload.double,
    )


def test_operations_worked_by_hand():
    # 8-2-3 has 16 + 6 weights. A sample takes two forward passes, the gradient, and one layer's deltas.
    assert DQNWorkload(hidden=(2,), batch=128).count_flops_per_step() == 2 * (22 + 2 * (22 + 22 + 22 + 6))
    assert DQNWorkload(hidden=(2,), batch=64, double=True).count_flops_per_step() == 2 * (
        22 + 3 * 22 + 22 + 6
    )


@pytest.mark.parametrize("workload", SHAPES.values(), ids=SHAPES)
def test_every_shape_is_a_valid_config(workload):
    overrides = get_overrides(workload) | get_budget_overrides(workload)
    assert load_search_config("benchmark", overrides).learner.hidden == workload.hidden


def test_the_free_reward_has_twenty_terms():
    assert len(parse(sample_free_reward()).terms) == 20


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
def test_turning_avx512_off_narrows_the_tiles():
    assert select_tile_shape("x86_64", get_avx2_variables()["NUMBA_CPU_FEATURES"]).lanes <= 8
