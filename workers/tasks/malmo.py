"""The navigation task in Minecraft, through Malmo. Tested against a mock server only."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from workers.tasks.malmo_client import VERSION, MalmoClient, MalmoError
from workers.tasks.navigation import FRAME_SIZE, Frame, Navigation
from workers.tasks.room import Action, Pose

COMMANDS = {Action.FORWARD: "move 1", Action.LEFT: "turn -1", Action.RIGHT: "turn 1"}
MISSION = """\
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Walk to the gold block</Summary></About>
  <ModSettings><MsPerTick>50</MsPerTick></ModSettings>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
      <Weather>clear</Weather><AllowSpawning>false</AllowSpawning>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-1" y1="3" z1="-1" x2="10" y2="6" z2="10" type="stone"/>
        <DrawCuboid x1="0" y1="4" z1="0" x2="9" y2="6" z2="9" type="air"/>
        <DrawBlock x="5" y="4" z="5" type="gold_block"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>learner</Name>
    <AgentStart><Placement x="{pose.x}" y="4" z="{pose.z}" yaw="{pose.yaw}" pitch="20"/></AgentStart>
    <AgentHandlers>
      <VideoProducer want_depth="false"><Width>{size}</Width><Height>{size}</Height></VideoProducer>
      <ObservationFromFullStats/>
      <DiscreteMovementCommands/>
      <MissionQuitCommands/>
    </AgentHandlers>
  </AgentSection>
</Mission>"""


class Malmo(Navigation):
    """Connects on the first reset. `timeout` limits each request, and `settle` is the delay after a move.

    Both are in seconds. The position that Minecraft returns with a command may predate the command, so the
    pose is computed locally and checked against Minecraft's.
    """

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 9000,
        timeout: float = 120.0,
        settle: float = 0.15,
        face_goal: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if not (0 < port < 2**16 and 0 < timeout <= 3600 and 0 <= settle <= 60):
            raise ValueError(
                "Malmo requires 1 <= port <= 65535, 0 < timeout <= 3600 and 0 <= settle <= 60, "
                f"but got port={port}, timeout={timeout} and settle={settle}."
            )
        super().__init__(face_goal=face_goal, render_mode=render_mode)
        self.host, self.port, self.timeout, self.settle = host, port, timeout, settle
        self._client: MalmoClient | None = None
        self._frame = np.zeros((FRAME_SIZE, FRAME_SIZE, 3), np.uint8)

    def render(self) -> Any:
        return self._get_frame() if self.render_mode else None

    def close(self) -> None:
        if self._client:
            self._client.release_token()
            self._client = None

    def _reset_world(self) -> Frame:
        with self._handle_connection_errors():
            self._client = self._client or MalmoClient(self.host, self.port, self.timeout)
            self._client.start_mission(MISSION.format(pose=self.pose, size=FRAME_SIZE))
            self._client.fetch_frame()
            return self._wait_for_frame(self._client)

    def _step_world(self, action: Action) -> Frame:
        if self._client is None:
            raise MalmoError("No mission is running: call reset() first.")
        previous_pose, self.pose = self.pose, self.kinematics.apply_action(self.pose, action)
        with self._handle_connection_errors():
            statistics = self._client.send_command(COMMANDS[action])
            if statistics and (reported := _parse_pose(statistics)) not in (previous_pose, self.pose):
                raise MalmoError(
                    f"its agent is at {reported}, not {previous_pose}; a longer `settle` may help"
                )
            return self._wait_for_frame(self._client)

    def _get_frame(self) -> Frame:
        return self._frame.copy()

    def _wait_for_frame(self, client: MalmoClient) -> Frame:
        time.sleep(self.settle)
        pixels = np.frombuffer(client.fetch_frame(), np.uint8)
        if pixels.size != self._frame.size:
            raise MalmoError(f"it sent a frame of {pixels.size:,} bytes instead of {self._frame.size:,}")
        self._frame = pixels.reshape(self._frame.shape)[::-1]
        return self._get_frame()

    @contextmanager
    def _handle_connection_errors(self) -> Iterator[None]:
        """Convert socket errors to `MalmoError`, and drop the desynchronized connection."""
        try:
            yield
        except OSError as error:
            if self._client:
                self._client.disconnect()
                self._client = None
            raise MalmoError(
                f"Minecraft at {self.host}:{self.port}: {error.strerror or error}. Check that Malmo "
                f"{VERSION} runs there (launchClient.sh -port {self.port} -env) and has no other client."
            ) from error


def _parse_pose(statistics: bytes) -> Pose:
    """Return the pose in Minecraft's `statistics`, rounded to the nearest cell and quarter turn."""
    try:
        fields = json.loads(statistics)
        return Pose(fields["XPos"] // 1 + 0.5, fields["ZPos"] // 1 + 0.5, round(fields["Yaw"] / 90) % 4 * 90)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise MalmoError("its statistics have no XPos, ZPos and Yaw") from None
