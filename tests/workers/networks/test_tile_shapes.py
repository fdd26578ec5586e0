import os
import platform
import subprocess
import sys

import pytest

from workers.networks.compiled import layout

# The oracle is NumPy rather than torch, whose import would take most of the time.
CHECK_SCRIPT = """
import sys
from itertools import product
import numpy as np
from workers.networks.compiled import layout
from workers.networks.backends import build_network
from workers.networks.interface import initialize_weights

assert layout.LANES == int(sys.argv[1])
weights = dict(list(initialize_weights((5, 21, 70, 37, 3, 1), 0).items())[:-2])
layers = [(weights[f"{index}.weight"], weights[f"{index}.bias"]) for index in range(4)]
rng = np.random.default_rng(0)
for activation, batch_size in product(("relu", "tanh"), (1, 13, 299)):
    inputs = rng.standard_normal((5, batch_size), np.float32)
    actions = rng.integers(3, size=batch_size, dtype=np.int32)
    activations = [inputs]
    for weight, bias in layers:
        outputs = weight @ activations[-1] + bias[:, None]
        activations.append(np.maximum(outputs, 0) if activation == "relu" else np.tanh(outputs))
    deltas = outputs.clip(-1, 1) * (np.arange(3)[:, None] == actions) / batch_size

    # ReLU exercises the sparse passes, and tanh the dense passes.
    network = build_network("compiled", weights, activation=activation)
    if activation == "relu":
        targets = np.zeros(batch_size, np.float32)
        network.build_optimizer().fit_huber(inputs, actions, targets, batch_size=batch_size, learning_rate=1)
    else:
        network.forward(inputs, outputs)
        network.backward(deltas)
    gradients = network.get_gradients()
    for index in reversed(range(4)):
        values = activations[index]
        np.testing.assert_allclose(gradients[f"{index}.weight"], deltas @ values.T, rtol=1e-4, atol=1e-7)
        np.testing.assert_allclose(gradients[f"{index}.bias"], deltas.sum(1), rtol=1e-4, atol=1e-7)
        deltas = layers[index][0].T @ deltas * (values > 0 if activation == "relu" else 1 - values**2)
"""


@pytest.mark.parametrize(
    ("triple", "features", "lanes", "registers"),
    [
        ("x86_64-unknown-linux-gnu", "+avx,+avx2,+avx512f", 16, 32),
        ("x86_64-unknown-linux-gnu", "+avx,+avx2,-avx512f", 8, 16),
        ("x86_64-unknown-linux-gnu", "", 4, 16),
        ("aarch64-unknown-linux-gnu", "+neon", 4, 32),
        ("arm64-apple-darwin", "", 4, 32),
    ],
)
def test_tiles_fit_the_registers(triple, features, lanes, registers):
    shape = layout.select_tile_shape(triple, features)
    assert shape.lanes == lanes
    assert registers / 2 <= layout.TILE_ROWS * shape.vectors + shape.vectors + 1 <= registers


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
@pytest.mark.parametrize(
    ("features", "lanes"),
    # LLVM ignores a foreign feature, so "+neon" runs Arm's tile shape on SSE.
    [("+avx,+avx2,+fma", 8), ("+sse2", 4), ("+neon", 4)],
)
def test_gradients_are_correct_for_every_tile_shape(features, lanes):
    if lanes > layout.LANES:
        pytest.skip("this CPU lacks the instructions")
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    result = subprocess.run(
        [sys.executable, "-c", CHECK_SCRIPT, str(lanes)],
        env=os.environ | target,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
