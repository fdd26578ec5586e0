import numpy as np
import pytest

from workers.arrays import flatten_state
from workers.networks.backends import build_network
from workers.networks.interface import get_layer_sizes, initialize_orthogonal_weights, initialize_weights

BACKENDS = ["compiled", "torch"]
SHAPES = [
    ((8, 64, 64, 3), 256),
    ((1, 1), 1),
    ((5, 7), 33),
    ((3, 1, 2), 17),
    ((9, 100, 37, 6), 65),
    ((8, 32, 17, 5, 18), 1000),
    ((21, 256, 3), 257),
    ((70, 130, 130, 67), 64),
    ((3, 70), 130),
]


def sample_weights(sizes, seed=0):
    """Return initial weights whose output layer is nonzero, so that gradients reach the hidden layers."""
    return dict(list(initialize_weights((*sizes, 1), seed).items())[:-2])


def sample_batch(sizes, sample_count, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((sizes[0], sample_count), np.float32)
    # Errors fall on both sides of the Huber threshold.
    targets = 2 * rng.standard_normal(sample_count, np.float32)
    return inputs, rng.integers(sizes[-1], size=sample_count, dtype=np.int32), targets


def compute_outputs(network, inputs):
    outputs = np.full((get_layer_sizes(network.get_weights())[-1], inputs.shape[1]), np.nan, np.float32)
    network.forward(inputs, outputs)
    return outputs


def assert_close(actual, expected, rtol=1e-4, atol=1e-7):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol, atol, err_msg=name, strict=True)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(("sizes", "batch_size"), SHAPES)
def test_forward_backward_and_step_equal_torch(sizes, batch_size, activation):
    networks = [build_network(name, sample_weights(sizes), activation=activation) for name in BACKENDS]
    optimizers = [network.build_optimizer(weight_decay=0.5) for network in networks]
    for seed, gradient_scale in enumerate([1, 0.1, 0.5]):
        inputs, _, _ = sample_batch(sizes, batch_size, seed)
        output_gradients, _, _ = sample_batch(sizes[::-1], batch_size, seed + 10)
        np.testing.assert_allclose(*(compute_outputs(network, inputs) for network in networks), 1e-4, 1e-5)
        for network in networks:
            network.backward(output_gradients / batch_size)
        assert_close(*(network.get_gradients() for network in networks), atol=2e-6)
        np.testing.assert_allclose(*(network.compute_gradient_norm() for network in networks), rtol=1e-4)
        for optimizer in optimizers:
            optimizer.step(1e-3, gradient_scale)
        assert_close(*(network.get_weights() for network in networks), atol=1e-5)


def test_compiled_tanh_is_accurate_and_propagates_nan():
    identity = {"weight": np.ones((1, 1), np.float32), "bias": np.zeros(1, np.float32)}
    network = build_network("compiled", flatten_state(**{"0": identity, "1": identity}), activation="tanh")
    inputs = np.float32([[*np.linspace(-12, 12, 20_001), 1e30, -1e30, np.nan]])
    np.testing.assert_allclose(compute_outputs(network, inputs), np.tanh(inputs), rtol=5e-7)


def test_orthogonal_weights_have_their_gains():
    weights = initialize_orthogonal_weights((3, 8, 8, 2), seed=0, output_gain=0.1)
    np.testing.assert_allclose(weights["0.weight"].T @ weights["0.weight"], 2 * np.eye(3), atol=1e-6)
    np.testing.assert_allclose(weights["1.weight"].T @ weights["1.weight"], 2 * np.eye(8), atol=1e-6)
    np.testing.assert_allclose(weights["2.weight"] @ weights["2.weight"].T, 0.01 * np.eye(2), atol=1e-6)
    assert not any(weights[f"{index}.bias"].any() for index in range(3))


@pytest.mark.parametrize(("sizes", "batch_size"), SHAPES)
def test_huber_gradients_equal_torch(sizes, batch_size):
    networks = [build_network(name, sample_weights(sizes)) for name in BACKENDS]
    for network in networks:
        network.build_optimizer().fit_huber(
            *sample_batch(sizes, batch_size), batch_size=batch_size, learning_rate=1e-3
        )
    assert_close(*(network.get_gradients() for network in networks))


@pytest.mark.parametrize(("sizes", "batch_size"), SHAPES)
def test_huber_updates_equal_torch(sizes, batch_size):
    networks = [build_network(name, sample_weights(sizes)) for name in BACKENDS]
    optimizers = [network.build_optimizer(weight_decay=0.5) for network in networks]
    for optimizer in optimizers:
        optimizer.fit_huber(
            *sample_batch(sizes, 3 * batch_size, seed=1), batch_size=batch_size, learning_rate=1e-3
        )
        optimizer.fit_huber(
            *sample_batch(sizes, 2 * batch_size, seed=2), batch_size=batch_size, learning_rate=3e-4
        )
    assert_close(*(network.get_weights() for network in networks), atol=1e-5)
    assert_close(*(optimizer.get_state() for optimizer in optimizers), rtol=1e-3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_update_worked_by_hand(backend):
    weights = {"0.weight": np.float32([[1], [2]]), "0.bias": np.float32([0, 0])}
    network = build_network(backend, weights)
    optimizer = network.build_optimizer()
    # The errors are 2 - 1.5 = 0.5, and 6 - 10 = -4, which the Huber loss treats as -1.
    optimizer.fit_huber(
        np.float32([[2, 3]]), np.int32([0, 1]), np.float32([1.5, 10]), batch_size=2, learning_rate=0.1
    )
    assert_close(
        network.get_gradients(), {"0.weight": np.float32([[0.5], [-1.5]]), "0.bias": np.float32([0.25, -0.5])}
    )
    # Adam's first step is the learning rate, against the gradient's sign.
    assert_close(
        network.get_weights(), {"0.weight": np.float32([[0.9], [2.1]]), "0.bias": np.float32([-0.1, 0.1])}
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_initial_outputs_are_zero(backend):
    inputs, _, _ = sample_batch((8, 3), 10)
    assert not compute_outputs(build_network(backend, initialize_weights((8, 16, 3), seed=1)), inputs).any()


@pytest.mark.parametrize("backend", BACKENDS)
def test_polyak_update_interpolates_or_copies(backend):
    initial, source_weights = sample_weights((5, 7, 3), seed=1), sample_weights((5, 7, 3), seed=2)
    network, source = build_network(backend, initial), build_network(backend, source_weights)
    network.polyak_update(source, 0.25)
    assert_close(
        network.get_weights(), {name: 0.75 * initial[name] + 0.25 * source_weights[name] for name in initial}
    )
    network.polyak_update(source, 1)
    assert_close(network.get_weights(), source_weights, rtol=0, atol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_nan_target_propagates_to_the_weights(backend):
    network = build_network(backend, sample_weights((5, 7, 3)))
    inputs, actions, targets = sample_batch((5, 3), 20)
    assert network.is_finite()
    targets[3] = np.nan
    network.build_optimizer().fit_huber(inputs, actions, targets, batch_size=20, learning_rate=1e-3)
    assert not network.is_finite()


@pytest.mark.parametrize("bias", [-10, -0.5, 10])
def test_huber_gradients_equal_torch_however_many_units_are_active(bias):
    sizes = (8, 64, 64, 64, 3)
    weights = sample_weights(sizes) | {"1.bias": np.full(64, bias, np.float32)}
    networks = [build_network(name, weights) for name in BACKENDS]
    for network in networks:
        network.build_optimizer().fit_huber(*sample_batch(sizes, 200), batch_size=200, learning_rate=1e-3)
    assert_close(*(network.get_gradients() for network in networks), atol=1e-6)


def test_a_sample_does_not_depend_on_the_other_samples():
    network = build_network("compiled", sample_weights((5, 40, 3)))
    inputs, _, _ = sample_batch((5, 3), 150)
    np.testing.assert_array_equal(
        compute_outputs(network, inputs[:, 70:73]), compute_outputs(network, inputs)[:, 70:73]
    )


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_stale_activations_do_not_affect_the_gradients_of_a_smaller_batch(activation):
    network = build_network("compiled", sample_weights((5, 7, 3)), activation=activation)
    for inputs in (np.full((5, 64), np.nan, np.float32), np.ones((5, 3), np.float32)):
        network.backward(compute_outputs(network, inputs))
    assert np.isfinite(network.compute_gradient_norm())


def test_stale_activations_do_not_affect_the_huber_update_of_a_smaller_batch():
    network = build_network("compiled", sample_weights((5, 7, 3)))
    compute_outputs(network, np.full((5, 64), np.nan, np.float32))
    network.build_optimizer().fit_huber(*sample_batch((5, 3), 3), batch_size=3, learning_rate=1e-3)
    assert network.is_finite()


def test_the_moments_of_dead_units_never_turn_denormal():
    optimizer = build_network("compiled", sample_weights((1, 2))).build_optimizer()
    inputs, _, targets = sample_batch((1, 2), 1000)
    only_first_update = (np.arange(1000) == 0).astype(np.int32)
    optimizer.fit_huber(inputs, only_first_update, targets, batch_size=1, learning_rate=1e-3)
    assert optimizer.get_state()["mean.0.bias"][1] == 0


def test_arrays_of_the_wrong_shape_are_rejected():
    network = build_network("compiled", sample_weights((5, 7, 3)))
    with pytest.raises(ValueError, match="cannot map"):
        compute_outputs(network, np.zeros((6, 4), np.float32))
    compute_outputs(network, np.zeros((5, 4), np.float32))
    with pytest.raises(ValueError, match="cannot map"):
        network.backward(np.zeros((3, 5), np.float32))
    with pytest.raises(ValueError, match="whole batches"):
        network.build_optimizer().fit_huber(*sample_batch((5, 3), 10), batch_size=4, learning_rate=1e-3)
    with pytest.raises(ValueError, match="output indices"):
        network.build_optimizer().fit_huber(*sample_batch((5, 4), 20), batch_size=20, learning_rate=1e-3)
    with pytest.raises(ValueError, match="has shape"):
        network.set_weights(sample_weights((5, 8, 3)))
