"""A Ray cluster of several nodes on this machine, for tests and the soak.

By default it listens on loopback only. It requires a token, and uses private home and temp directories. Each
node is a process group, so that one signal kills or freezes all of it. Run as a program, this file is a node.
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil
from platformdirs import user_cache_path

ROOT = Path(__file__).parents[1]
TIMEOUT_SECONDS = 180
LOOPBACK = "127.0.0.1"
READY_PATTERN = re.compile(r"^The head is at (\S+)\n", re.MULTILINE)
PORT_PARAMETERS = ("node_manager_port", "min_worker_port", "max_worker_port", "dashboard_agent_listen_port")
# By default Ray takes a minute to declare a frozen node dead.
HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 2_000,
    "health_check_failure_threshold": 4,
}
HEAD_NODE_TYPE, HEAD_NODE_ID = "ray.head.default", "f" * 51 + "0" * 5
"""The type and id that Ray's fake node provider expects."""
AUTOSCALER_VARIABLES = {
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_CLOUD_INSTANCE_ID": HEAD_NODE_ID,
    "RAY_FAKE_CLUSTER": "1",
    "RAY_NODE_TYPE_NAME": HEAD_NODE_TYPE,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_NODE_ID,
    "RAY_enable_autoscaler_v2": "1",
}

T = TypeVar("T")


def wait_until(condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was not met within {TIMEOUT_SECONDS} s.")
        time.sleep(0.05)
    return value


@contextlib.contextmanager
def create_private_environment() -> Iterator[dict[str, str]]:
    """Yield environment variables that give a process and its children new home and temp directories."""
    # Short, because Ray puts sockets in it.
    root = Path(tempfile.mkdtemp(prefix="evo", dir="/tmp"))
    try:
        for name in ("home", "tmp"):
            (root / name).mkdir()
        # Should Ray's API server ever start, this file keeps it from querying cloud metadata addresses.
        (root / "home/ray_bootstrap_config.yaml").write_text("{}")
        yield {
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "RAY_TMPDIR": str(root / "tmp"),
            # Compiled kernels stay shared, or every cluster would spend a minute on them.
            "XDG_CACHE_HOME": str(user_cache_path()),
            "PYTHONPATH": str(ROOT),
        }
    finally:
        shutil.rmtree(root, ignore_errors=True)


def list_busy_workers(pid: int) -> list[psutil.Process]:
    """Return the descendants of process `pid` that are running a job."""
    workers = []
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "ray::run_job" in " ".join(child.cmdline()):
                    workers.append(child)
    return workers


class Node:
    def __init__(
        self, parameters: dict[str, object], environment: dict[str, str], launcher: Sequence[str]
    ) -> None:
        log = Path(environment["TMPDIR"], f"node-{secrets.token_hex(4)}.log")
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*launcher, sys.executable, "-P", __file__, json.dumps(parameters)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=environment["HOME"],
                env={**os.environ, **environment},
                start_new_session=True,
            )
        self.pid = self._process.pid
        wait_until(lambda: READY_PATTERN.search(log.read_text()) or self._process.poll() is not None)
        if not (ready := READY_PATTERN.search(log.read_text())):
            raise RuntimeError(f"A node did not start: {log.read_text()}")
        self.head_address: str = ready[1]

    def freeze(self) -> None:
        os.killpg(self.pid, signal.SIGSTOP)

    def kill(self) -> None:
        if self._process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._process.communicate()


class LocalCluster:
    """A head that runs no jobs, and the nodes added to it."""

    def __init__(
        self,
        environment: dict[str, str],
        cleanup: contextlib.ExitStack,
        autoscaled_node_count: int,
        ip_address: str,
    ) -> None:
        self._cleanup = cleanup
        self.environment = {
            **environment,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if ip_address == LOOPBACK else "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_process_group_cleanup_enabled": "0",
            "RAY_worker_niceness": "0",
        }
        """The environment variables that a driver needs to connect."""
        parameters, variables = (
            {"node_ip_address": ip_address, "num_cpus": 0, "_system_config": HEALTH_CHECKS},
            {},
        )
        if autoscaled_node_count:
            parameters["autoscaled_node_count"] = autoscaled_node_count
            variables = AUTOSCALER_VARIABLES
        self.head = self._start_node(parameters, variables)
        self.address = self.head.head_address
        self.nodes: list[Node] = []

    def add_node(self, *, cpus: int = 1, gpus: int = 0, **variables: str) -> Node:
        parameters = {"gcs_address": self.address, "num_cpus": cpus, "num_gpus": gpus}
        self.nodes.append(self._start_node(parameters, variables))
        return self.nodes[-1]

    def add_remote_node(self, ip_address: str, launcher: Sequence[str]) -> None:
        """Start a node of one CPU through the command `launcher`, which enters its network namespace."""
        parameters = {
            "gcs_address": self.address,
            "num_cpus": 1,
            "node_ip_address": ip_address,
            "object_store_memory": 4 << 30,
        }
        self._start_node(parameters, {}, launcher)

    def _start_node(
        self, parameters: dict[str, object], variables: dict[str, str], launcher: Sequence[str] = ()
    ) -> Node:
        defaults = {"node_ip_address": LOOPBACK, "object_store_memory": 100 << 20}
        node = Node(defaults | parameters, {**self.environment, **variables}, launcher)
        self._cleanup.callback(node.kill)
        return node


@contextlib.contextmanager
def start_local_cluster(autoscaled_node_count: int = 0, ip_address: str = LOOPBACK) -> Iterator[LocalCluster]:
    """Yield a cluster whose autoscaler may add up to `autoscaled_node_count` nodes of one CPU."""
    with create_private_environment() as environment, contextlib.ExitStack() as cleanup:
        yield LocalCluster(environment, cleanup, autoscaled_node_count, ip_address)


def _write_autoscaling_config(path: Path, head_address: str, max_node_count: int) -> None:
    """Configure Ray's fake provider, which starts nodes as children of the head."""
    worker_resources = {"CPU": 1, "object_store_memory": 100 << 20}
    config = {
        "cluster_name": "local",
        "provider": {
            # The type `fake_multinode` reads a file of defaults that Ray's wheel lacks.
            "type": "external",
            "module": "scripts.local_node_provider.LocalNodeProvider",
            "gcs_address": head_address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "setup_commands": [],
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "head_node_type": HEAD_NODE_TYPE,
        "available_node_types": {
            HEAD_NODE_TYPE: {"resources": {}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker_resources, "node_config": {}, "max_workers": max_node_count},
        },
        "max_workers": max_node_count,
        "idle_timeout_minutes": 0.05,
    }
    path.write_text(json.dumps(config))


def _run_node(parameters: dict[str, Any]) -> None:
    """Start a node as Ray's own test clusters do, and kill it when the parent's pipe closes."""
    try:
        from ray._private import utils
        from ray._private.node import Node as RayNode
        from ray._private.parameter import RayParams

        # The API server is the part of Ray that makes outbound requests.
        RayNode.start_api_server = lambda self, **options: None
        # The minimal agent starts faster, and has no HTTP or metrics server.
        utils.get_dashboard_dependency_error = ImportError
        autoscaled_node_count = parameters.pop("autoscaled_node_count", 0)
        autoscaling_path = Path.home() / "autoscaling.yaml"
        node = RayNode(
            RayParams(
                include_dashboard=False,
                include_log_monitor=False,
                no_monitor=True,
                autoscaling_config=str(autoscaling_path),
                **dict.fromkeys(PORT_PARAMETERS, 0),
                **parameters,
            ),
            head="gcs_address" not in parameters,
            shutdown_at_exit=False,
            spawn_reaper=False,
        )
        if autoscaled_node_count:
            _write_autoscaling_config(autoscaling_path, node.gcs_address, autoscaled_node_count)
            # Started last: on a busy machine it would delay the agent beyond the raylet's timeout.
            node.start_monitor()
        print(f"\nThe head is at {node.gcs_address}", flush=True)
        sys.stdin.read()
    except Exception:
        traceback.print_exc()
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _run_node(json.loads(sys.argv[1]))
