import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

from workers.devices import prepare_torch_device
from workers.environments.interface import Stack
from workers.networks import torch_network
from workers.networks.backends import build_network
from workers.networks.interface import initialize_weights


def sample_weights(sizes, stack):
    """Return initial weights whose output layer is nonzero."""
    return dict(list(initialize_weights((*sizes, 1), 0, stack).items())[:-2])


def test_the_weights_load_into_the_standard_nature_network():
    weights = sample_weights((84 * 84 * 4, 512, 3), Stack(84))
    layers = nn.ModuleList(
        [
            nn.Conv2d(4, 32, 8, 4),
            nn.Conv2d(32, 64, 4, 2),
            nn.Conv2d(64, 64, 3),
            nn.Linear(3136, 512),
            nn.Linear(512, 3),
        ]
    )
    layers.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    relu = nn.ReLU()
    reference = nn.Sequential(
        layers[0], relu, layers[1], relu, layers[2], relu, nn.Flatten(), layers[3], relu, layers[4]
    )
    frames = np.random.default_rng(0).integers(256, size=(5, 4, 84, 84)).astype(np.float32)
    values = np.empty((3, 5), np.float32)
    build_network("nature", weights).forward(
        (frames / 127.5 - 1).transpose(2, 3, 1, 0).reshape(-1, 5), values
    )
    np.testing.assert_allclose(values.T, reference(torch.tensor(frames) / 255).detach(), atol=1e-6)


@pytest.mark.parametrize(("backend", "stack"), [("torch", None), ("nature", Stack(36))])
def test_no_tensor_is_left_on_the_cpu_when_the_network_is_on_another_device(backend, stack, monkeypatch):
    """Fake tensors hold no data, but reject mixed devices as real tensors do."""
    other_device = torch.device("meta")
    monkeypatch.setattr(torch_network, "prepare_torch_device", lambda device: other_device)
    monkeypatch.setattr(torch_network, "_to_array", lambda tensor: np.ones(tensor.shape, np.float32))
    size = stack.entries + 1 if stack else 5
    weights, inputs = sample_weights((size, 8, 3), stack), np.zeros((size, 4), np.float32)
    with FakeTensorMode(allow_non_fake_inputs=True):
        network, target = (build_network(backend, weights, "cuda") for _ in range(2))
        optimizer = network.build_optimizer(0.1)
        optimizer.set_state(optimizer.get_state())
        optimizer.fit_huber(
            inputs, np.zeros(4, np.int32), np.zeros(4, np.float32), batch_size=2, learning_rate=0.1
        )
        network.forward(inputs, outputs := np.empty((3, 4), np.float32))
        network.backward(outputs)
        optimizer.step(0.1, 1 / network.compute_gradient_norm())
        target.polyak_update(network, 0.5)
        target.forward(inputs, np.empty((3, 4), np.float32))
        assert target.is_finite()
        assert target.get_weights().keys() == network.get_gradients().keys() == weights.keys()
        assert {parameter.device for parameter in network.parameters.values()} == {other_device}
        with pytest.raises(RuntimeError, match=r"two (different )?devices"):
            network.compute_outputs(torch.zeros(4, size))


@pytest.mark.parametrize(
    ("device", "gpu_count", "expected"),
    [("auto", 0, "cpu"), ("cpu", 1, "cpu"), ("auto", 1, "cuda"), ("cuda", 1, "cuda")],
)
def test_a_gpu_is_selected_if_requested_and_available_and_is_deterministic(
    device, gpu_count, expected, monkeypatch
):
    modes = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda mode, warn_only: modes.append(mode))
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    monkeypatch.setattr("os.environ", environment := {})
    assert prepare_torch_device(device).type == expected
    made_deterministic = (
        modes == [True],
        torch.backends.cudnn.deterministic,
        "CUBLAS_WORKSPACE_CONFIG" in environment,
    )
    assert made_deterministic == (expected == "cuda",) * 3


def test_cuda_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(RuntimeError, match="needs a GPU"):
        prepare_torch_device("cuda")
