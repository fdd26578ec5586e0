"""Selection of the torch device."""

import os
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import torch

Device = Literal["auto", "cpu", "cuda"]
"""`auto` selects a GPU if one is visible. On Ray a job sees only the GPUs that it has reserved."""


def prepare_torch_device(device: Device) -> "torch.device":
    """Configure torch for deterministic single-threaded use, and return the device for `device`."""
    import torch

    # A worker has one core, and multi-threaded reductions round differently.
    torch.set_num_threads(1)
    if device == "cpu" or (device == "auto" and not count_gpus()):
        return torch.device("cpu")
    if problem := diagnose_gpu():
        raise RuntimeError(f"device: cuda needs a GPU, but {problem}.")
    # cuBLAS is deterministic only with a fixed workspace size, which it reads at its first use.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.deterministic = True
    # An operation with no deterministic kernel raises an error that names it. A warning would stay in
    # a worker's log, while retries and resumes silently changed results.
    torch.use_deterministic_algorithms(True, warn_only=False)
    return torch.device("cuda")


def count_gpus() -> int:
    """Return the number of GPUs that torch can use in this process, without allocating GPU memory."""
    import torch

    # device_count() queries NVML, which also lists GPUs whose driver the CUDA runtime cannot initialise.
    is_runtime_unusable = torch.backends.cuda.is_built() and not torch.cuda.is_available()  # type: ignore[no-untyped-call]
    return 0 if is_runtime_unusable else torch.cuda.device_count()


def diagnose_gpu() -> str:
    """Return the reason why torch cannot use a GPU in this process, or "" if it can."""
    import torch

    if count_gpus():
        return ""
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"torch {torch.__version__} was built without CUDA"
    if torch.cuda.device_count():
        return (
            f"torch {torch.__version__} cannot initialise CUDA {torch.version.cuda} with the installed driver"
        )
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "torch finds none" + (
        "" if visible_devices is None else f' with CUDA_VISIBLE_DEVICES="{visible_devices}"'
    )
