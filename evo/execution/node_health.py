"""Which nodes a task must avoid: those with a wrong installation, and those on which tasks keep failing."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from evo.errors import EvoError, VersionMismatchError
from evo.execution.executor import Executor

log = logging.getLogger(__name__)

INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 600.0


@dataclass(frozen=True)
class _NodeBackoff:
    delay_seconds: float
    end_time: float


class NodeHealth:
    """A node with consecutive task failures gets exponential backoff, which a success resets.

    Without it, a broken node would always have free resources and would use up the attempts of every job.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._backoffs: dict[str, _NodeBackoff] = {}
        self._verified_nodes: set[str] = set()
        self._rejections: dict[str, str] = {}

    def list_usable_nodes(self) -> set[str]:
        return {node for node, count in self._executor.slots.items() if count} - self._rejections.keys()

    def list_excluded_nodes(self, failed_nodes: Collection[str]) -> frozenset[str]:
        """Return the rejected nodes and, while another node remains, those in backoff or `failed_nodes`."""
        now = self._executor.get_time()
        nodes_in_backoff = {node for node, backoff in self._backoffs.items() if backoff.end_time > now}
        excluded_nodes = frozenset(self._rejections)
        for nodes in filter(None, (nodes_in_backoff, failed_nodes)):
            if self.list_usable_nodes().difference(excluded_nodes, nodes):
                excluded_nodes = excluded_nodes.union(nodes)
        return excluded_nodes

    def record_success(self, node: str) -> None:
        self._verified_nodes.add(node)
        self._backoffs.pop(node, None)

    def record_failure(self, node: str) -> None:
        """Start or double the backoff of `node`. Tasks that were submitted before it do not extend it."""
        previous, now = self._backoffs.get(node), self._executor.get_time()
        if previous and previous.end_time > now:
            return
        delay = min(2 * previous.delay_seconds, MAX_BACKOFF_SECONDS) if previous else INITIAL_BACKOFF_SECONDS
        self._backoffs[node] = _NodeBackoff(delay, now + delay)

    def reject_node(self, node: str, problem: str) -> None:
        """Exclude `node` permanently. Raise if its code changed during the run, or if no node is left."""
        if node in self._verified_nodes:
            raise VersionMismatchError(f"on {node}, {problem}")
        if node in self._rejections:
            return
        self._rejections[node] = problem
        if not self.list_usable_nodes():
            lines = [f"{name}: {reason}" for name, reason in self._rejections.items()]
            advice = "No node can run jobs. Install this driver's evo and libraries on every node."
            raise EvoError("\n".join([advice, *lines]))
        log.warning("Node %s gets no jobs: %s", node, problem)
