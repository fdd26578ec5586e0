"""An executor with a simulated clock and nodes, with which the real driver can run at any scale."""

import hashlib
import heapq
import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from evo.execution.executor import PackStarted, Task, TaskEvent, TaskFailed, TaskSucceeded
from evo.execution.ray_executor import TASKS_PER_SLOT
from evo.storage.blobs import BlobStore
from workers.jobs.interface import CHECKPOINT


@dataclass(frozen=True)
class ProcessCosts:
    """The seconds for which the driver, or its bridge process, is busy."""

    per_job: float = 0.0
    per_pack: float = 0.0
    per_save: float = 0.0

    def compute_pack_cost(self, job_count: int) -> float:
        return self.per_pack + self.per_job * job_count


@dataclass
class SimulatedCheckpoint:
    cluster: "SimulatedCluster"
    node: str
    content: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_lost(self) -> bool:
        return self.node not in self.cluster.slots

    def save(self, blobs: BlobStore, on_done: Callable[[], None]) -> None:
        def finish_save() -> None:
            if not self.is_lost:
                blobs.put(self.content, durable=False)
            on_done()

        self.cluster.schedule_save(finish_save)


@dataclass
class SimulatedCluster:
    """Starts queued packs in order on free slots, also while the driver is busy, as Ray does.

    The driver and its bridge process have one core each. A pack is queued once both have paid its cost.
    `simulate_task` returns a task's duration and its final event, when the task's pack starts.
    """

    slots: dict[str, int]
    simulate_task: Callable[[Task], tuple[float, TaskSucceeded | TaskFailed]]
    driver_costs: ProcessCosts = field(default_factory=ProcessCosts)
    bridge_costs: ProcessCosts = field(default_factory=ProcessCosts)
    pack_seconds: float = 0.0
    keeps_checkpoints: bool = False
    save_seconds: float = 1.0
    max_running: int | None = None

    def __post_init__(self) -> None:
        self.running: dict[int, str] = {}
        """The node of each running pack, by pack id."""
        self.current_node = ""
        """The node of the task that `simulate_task` is called for."""
        self.useful_seconds = self._clock = self._bridge_clock = 0.0
        self.pack_count = self.save_count = 0
        self._packs_in_bridge: dict[int, tuple[Task, ...]] = {}
        self._queue: OrderedDict[int, tuple[Task, ...]] = OrderedDict()
        self._running_counts: Counter[str] = Counter()
        self._events: list[TaskEvent] = []
        self._timers: list[tuple[float, int, Callable[[float], None]]] = []
        self._ended_saves: list[Callable[[], None]] = []
        self._timer_ids = itertools.count()

    @property
    def window(self) -> int:
        return self.max_running or max(TASKS_PER_SLOT * sum(self.slots.values()), 1)

    @property
    def running_count(self) -> int:
        return len(self.running)

    def get_time(self) -> float:
        return self._clock

    def submit(self, *tasks: Task) -> None:
        self.pack_count += 1
        self.advance_clock(self.driver_costs.compute_pack_cost(len(tasks)))
        self._packs_in_bridge[tasks[0].attempt_id] = tasks
        queue_time = self._occupy_bridge(self.bridge_costs.compute_pack_cost(len(tasks)))
        self._add_timer(queue_time, partial(self._queue_pack, tasks[0].attempt_id))
        self.advance_clock(0)

    def cancel_pack(self, pack_id: int) -> None:
        self._packs_in_bridge.pop(pack_id, None)
        self._queue.pop(pack_id, None)
        self._free_slot(pack_id)

    def schedule_save(self, finish_save: Callable[[], None]) -> None:
        self.save_count += 1
        self.advance_clock(self.driver_costs.per_save)
        end_time = self._occupy_bridge(self.bridge_costs.per_save) + self.save_seconds
        self._add_timer(end_time, lambda _: self._ended_saves.append(finish_save))

    def wait_for_events(self) -> list[TaskEvent]:
        self._start_packs(self._clock)
        if not self._events:
            self._run_timers(min([self._clock + 1, *(time for time, *_ in self._timers[:1])]))
        while self._ended_saves:
            self._ended_saves.pop()()
        events, self._events = self._events, []
        return events

    def advance_clock(self, seconds: float) -> None:
        """Let workers continue for `seconds`, in which the driver is busy."""
        self._run_timers(self._clock + seconds)

    def _occupy_bridge(self, seconds: float) -> float:
        """Return the time at which the bridge has done its backlog and `seconds` of further work."""
        self._bridge_clock = max(self._bridge_clock, self._clock) + seconds
        return self._bridge_clock

    def _queue_pack(self, pack_id: int, time: float) -> None:
        if tasks := self._packs_in_bridge.pop(pack_id, None):
            self._queue[pack_id] = tasks
            self._start_packs(time)

    def _add_timer(self, time: float, callback: Callable[[float], None]) -> None:
        heapq.heappush(self._timers, (time, next(self._timer_ids), callback))

    def _run_timers(self, end_time: float) -> None:
        while self._timers and self._timers[0][0] <= end_time:
            time, _, callback = heapq.heappop(self._timers)
            callback(time)
        self._clock = end_time

    def _start_packs(self, time: float) -> None:
        for node, slot_count in self.slots.items():
            while self._queue and self._running_counts[node] < slot_count:
                pack_ids = (key for key, tasks in self._queue.items() if node not in tasks[0].excluded_nodes)
                if (pack_id := next(pack_ids, None)) is None:
                    break
                self._start_pack(pack_id, node, time)

    def _start_pack(self, pack_id: int, node: str, time: float) -> None:
        self.running[pack_id] = self.current_node = node
        self._running_counts[node] += 1
        self._events.append(PackStarted(pack_id, node))
        outcomes = [self._run_task(task, node) for task in self._queue.pop(pack_id)]
        events = [event for _, event in outcomes]
        # A crash ends the process that runs the whole pack.
        if crash := next((e for e in events if isinstance(e, TaskFailed) and e.kind == "crash"), None):
            events = [replace(crash, attempt_id=event.attempt_id) for event in events]
        end_time = time + sum(seconds for seconds, _ in outcomes)
        self._add_timer(end_time, partial(self._finish_pack, pack_id, events))

    def _run_task(self, task: Task, node: str) -> tuple[float, TaskSucceeded | TaskFailed]:
        if isinstance(checkpoint := task.checkpoint, SimulatedCheckpoint):
            if checkpoint.is_lost:
                return 0.0, TaskFailed(task.attempt_id, "its input checkpoint was lost")
            task = replace(task, inputs={**task.inputs, CHECKPOINT: checkpoint.content})
        seconds, event = self.simulate_task(task)
        if isinstance(event, TaskFailed):
            return seconds, event
        files = dict(event.output.files)
        content = files.pop(CHECKPOINT, None) if self.keeps_checkpoints else None
        checkpoint = None if content is None else SimulatedCheckpoint(self, node, content)
        return seconds, TaskSucceeded(
            task.attempt_id, replace(event.output, files=files), seconds, checkpoint
        )

    def _finish_pack(self, pack_id: int, events: list[TaskSucceeded | TaskFailed], time: float) -> None:
        if self.running.get(pack_id) in self.slots:
            self._events += events
            self.useful_seconds += sum(event.seconds for event in events if isinstance(event, TaskSucceeded))
            self._free_slot(pack_id)
            self._start_packs(time)

    def _free_slot(self, pack_id: int) -> None:
        if node := self.running.pop(pack_id, None):
            self._running_counts[node] -= 1
