"""Starting an embedded Ray, or connecting to a cluster. Only the bridge process calls this."""

import importlib
import logging
import math
import os
import secrets
import socket
from typing import Any

from evo.execution.host import count_usable_cpus, get_usable_memory_bytes
from evo.execution.messages import Connect
from workers.jobs.remote import iterate_causes

LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
EMBEDDED_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    # Workers stay in this process's group, so that one signal ends them all.
    "RAY_process_group_cleanup_enabled": "0",
    # At Ray's default of 15, any other busy program leaves a worker 3% of a core.
    "RAY_worker_niceness": "0",
}
THREAD_VARIABLES = ("MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
STORE_BYTES_PER_WORKER = 100 << 20
MAX_STORE_BYTES = 8 << 30


def connect_to_ray(connect: Connect, directory: str) -> Any:
    """Return the `ray` module, connected to `connect.address` or to a new instance in `directory`."""
    if connect.address:
        return _connect_to_cluster(connect.address, connect)
    return _start_embedded_ray(connect, directory)


def format_connection_error(address: str | None, error: Exception) -> str:
    causes = list(iterate_causes(error))
    text = "\n".join(f"{type(cause).__name__}: {cause}" for cause in causes)
    if address is None:
        return f"Cannot start Ray: {error}. --serial runs without it."
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS", address)
    if "AuthenticationError" in text:
        return (
            f"The Ray head at {address} needs its token, and this driver has none or another. "
            "Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN_PATH to a file that holds the cluster's token."
        )
    if "No node info found" in text:
        return (
            f"This machine is not a node of the cluster at {address}. Run evo on the head, "
            f"or first join with: ray start --address {address} --num-cpus 0"
        )
    if "Version mismatch" in text:
        return f"The cluster at {address} has a different Ray or Python version than this driver. {error}"
    return f"Cannot reach Ray at {address}: {causes[-1]}"


def _import_ray(**variables: str) -> Any:
    """Set the environment `variables`, which Ray reads at import time, and import Ray."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", **variables)
    return importlib.import_module("ray")


def _build_worker_environment(connect: Connect) -> dict[str, str]:
    variables = dict.fromkeys(THREAD_VARIABLES, str(math.ceil(connect.resources.cpus)))
    # Ray hides the other GPUs from a job that reserves one, but none from a job that reserves none.
    return (
        variables | {"PYTHONHASHSEED": "0"} | ({} if connect.resources.gpus else {"CUDA_VISIBLE_DEVICES": ""})
    )


def _start_embedded_ray(connect: Connect, directory: str) -> Any:
    """Start a private Ray that listens only on loopback, requires a token and makes no outbound request."""
    # Inside a Ray job, this names files that only the job's own cluster has.
    os.environ.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)
    ray = _import_ray(
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        **EMBEDDED_ENVIRONMENT,
        **LOOPBACK_ENVIRONMENT,
        **_build_worker_environment(connect),
    )
    _disable_auxiliary_processes(ray)
    cpus = math.ceil(connect.workers * connect.resources.cpus) if connect.workers else count_usable_cpus()
    store_bytes = min(STORE_BYTES_PER_WORKER * (cpus + 1), MAX_STORE_BYTES)
    ray.init(
        address="local",
        num_cpus=cpus,
        # Ray counts GPUs by asking their driver. If it suspects a TPU, it asks a cloud metadata address.
        resources={"TPU": 0},
        include_dashboard=False,
        object_store_memory=store_bytes,
        log_to_driver=False,
        logging_level=logging.ERROR,
        _memory=max(get_usable_memory_bytes() - store_bytes, 1),
        _temp_dir=f"{directory}/r",
    )
    return ray


def _disable_auxiliary_processes(ray: Any) -> None:
    """Even without a dashboard Ray starts the API server, which queries cloud metadata addresses."""
    node_class = importlib.import_module("ray._private.node").Node
    if not hasattr(node_class, "start_api_server"):
        raise RuntimeError(
            f"Ray {ray.__version__} cannot be kept off the network. Install the version that evo pins."
        )
    for method in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(node_class, method, lambda self, **options: None)
    # With `ray[default]` installed, the node's agent would serve metrics and accept jobs over HTTP.
    ray._private.utils.get_dashboard_dependency_error = ImportError


def _connect_to_cluster(address: str, connect: Connect) -> Any:
    is_loopback = address.startswith(("localhost:", "127."))
    ray = _import_ray(
        # Otherwise Ray rejects a variable that the runtime environment of `ray job submit` also sets.
        RAY_OVERRIDE_JOB_RUNTIME_ENV="1",
        **(LOOPBACK_ENVIRONMENT if is_loopback else {}),
    )
    if address == "auto":
        # Ray resolves `auto` to this variable first, which may name Ray Client or a dashboard.
        if "://" in os.environ.get("RAY_ADDRESS", ""):
            del os.environ["RAY_ADDRESS"]
        address = ray._private.services.get_ray_address_from_environment(address, None)
        # `format_connection_error` names the resolved address.
        os.environ["RAY_ADDRESS"] = address
    host, _, port = address.rpartition(":")
    # Ray would keep trying a closed port for minutes.
    socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    ray.init(
        address=address,
        log_to_driver=False,
        logging_level=logging.ERROR,
        runtime_env={"env_vars": _build_worker_environment(connect)},
    )
    return ray
