"""Selection of a network back end by name. Only the selected one is imported."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from workers.arrays import StateDict
from workers.devices import Device
from workers.networks.interface import Activation, Network
from workers.settings import SettingError

NetworkBackend = Literal["compiled", "torch", "nature"]

_TORCH_BYTES = 300_000_000  # The library itself, measured on the CPU.


def build_network(
    backend: NetworkBackend, weights: StateDict, device: Device = "cpu", activation: Activation = "relu"
) -> Network:
    """Return a network that is initialised with a copy of `weights`."""
    return get_network_class(backend, device)(weights, activation)


def get_network_class(
    backend: NetworkBackend, device: Device = "cpu"
) -> Callable[[StateDict, Activation], Network]:
    if backend == "nature":
        from workers.networks.nature import NatureNetwork

        return partial(NatureNetwork, device=device)
    if backend == "torch":
        from workers.networks.torch_network import TorchNetwork

        return partial(TorchNetwork, device=device)
    from workers.networks.compiled.network import CompiledNetwork

    return CompiledNetwork


def validate_device(backend: NetworkBackend, device: Device) -> None:
    if backend == "compiled" and device == "cuda":
        raise SettingError("the compiled network runs on the CPU only. Add network: torch.", "device")


def estimate_library_bytes(backend: NetworkBackend) -> int:
    """Return the memory that importing `backend` adds to a worker."""
    return 0 if backend == "compiled" else _TORCH_BYTES
