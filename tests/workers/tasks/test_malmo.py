"""Tests against a mock of MalmoEnvServer.java, where a step's frame and statistics predate its command."""

import contextlib
import json
import math
import re
import socket
import socketserver
import struct
import threading
import time
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest

import evo
from workers.tasks.malmo_client import MalmoError
from workers.tasks.ray_caster import render_antialiased_view
from workers.tasks.room import Pose

SCHEMA = "{http://ProjectMalmo.microsoft.com}"
FORWARD_OFFSETS = {0: (0, 1), 90: (-1, 0), 180: (0, -1), 270: (1, 0)}
TICK_SECONDS = 0.05


class MockMission:
    """The one mission that all connections share. A request to quit takes effect a tick later."""

    def __init__(self):
        self.pose, self.quit_time = None, math.inf

    def is_running(self):
        if time.monotonic() >= self.quit_time:
            self.pose = None
        return self.pose is not None

    def request_quit(self):
        self.quit_time = min(self.quit_time, time.monotonic() + TICK_SECONDS)

    def start(self, pose):
        """Return whether the mission is accepted. Even a rejected one cancels a pending request to quit."""
        is_accepted, self.quit_time = not self.is_running(), math.inf
        if is_accepted:
            self.pose = pose
        return is_accepted


class MockMinecraftHandler(socketserver.StreamRequestHandler):
    """Rejects the first request of each kind, to exercise the client's retries."""

    disable_nagle_algorithm = True

    def handle(self):
        self.requested_kinds, self.mission, self.has_started = set(), self.server.mission, False
        with contextlib.suppress(struct.error, ConnectionError):
            assert self.receive() == "<MalmoEnv0.37.0/>"
            while True:
                message = self.receive()
                kind = re.match(r"<(Mission|Peek|Step|Quit|Close)", message)[1].lower()
                self.server.messages.append(message)
                self.server.faults.get(kind, getattr(MockMinecraftHandler, f"handle_{kind}"))(self, message)
        if self.has_started:
            self.mission.request_quit()

    def receive(self):
        return self.rfile.read(*struct.unpack("!I", self.rfile.read(4))).decode()

    def send(self, *messages):
        self.wfile.write(b"".join(struct.pack("!I", len(message)) + message for message in messages))

    def is_retry(self, kind):
        is_retry = kind in self.requested_kinds
        self.requested_kinds.add(kind)
        return is_retry

    def render_frame(self):
        return render_antialiased_view(self.mission.pose._replace(yaw=self.mission.pose.yaw % 360), 84)[
            ::-1
        ].tobytes()

    def handle_mission(self, message):
        mission = ElementTree.fromstring(message)
        experiment, role, _, agents = self.receive().split(":")
        assert (experiment, role, agents) == (mission.findtext(f"{SCHEMA}ExperimentUID"), "0", "1")
        start = mission.find(f".//{SCHEMA}Placement").attrib
        pose = Pose(float(start["x"]), float(start["z"]), int(start["yaw"]))
        accepted = self.is_retry("mission") and self.mission.start(pose)
        self.has_started |= accepted
        self.send(struct.pack("!I", accepted), b"")

    def handle_peek(self, _):
        self.send(self.render_frame() if self.is_retry("peek") else b"", b"\0")

    def handle_step(self, message):
        assert self.receive() == ""
        sent = self.is_retry("step")
        x, z, yaw = self.mission.pose
        statistics = json.dumps({"XPos": x, "ZPos": z, "Yaw": yaw + 0.01})
        self.send(self.render_frame(), struct.pack("!dbb", 0, 0, sent), statistics.encode(), b"")
        verb, amount = message[len("<Step0>") : -len("<Step0>") - 2].split()
        east, south = FORWARD_OFFSETS[yaw % 360]
        if sent and verb == "turn":
            self.mission.pose = Pose(x, z, yaw + 90 * int(amount))
        elif sent and 0 < x + east < 10 and 0 < z + south < 10:
            self.mission.pose = Pose(x + east, z + south, yaw)

    def handle_quit(self, _):
        self.mission.request_quit()
        self.send(struct.pack("!I", not self.mission.is_running()))

    def handle_close(self, _):
        self.send(struct.pack("!I", 1))


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), MockMinecraftHandler) as server:
        server.daemon_threads, server.messages, server.faults = True, [], {}
        server.mission = MockMission()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def make_malmo_env(server, **options):
    return gymnasium.make("workers.tasks:evo/Malmo-v0", port=server.server_address[1], settle=0, **options)


def test_malmo_matches_the_built_in_navigation_env(server):
    env, reference = make_malmo_env(server), gymnasium.make("evo/Navigation-v0")
    assert (env.observation_space, env.action_space) == (reference.observation_space, reference.action_space)
    assert not server.messages
    rng, goal_count = np.random.default_rng(0), 0
    for seed in range(6):
        np.testing.assert_equal(env.reset(seed=seed), reference.reset(seed=seed))
        done = False
        while not done:
            action = rng.choice([0, 0, 1, 2])
            (frame, *outcome), (expected_frame, *expected) = env.step(action), reference.step(action)
            _, at_goal, truncated, _ = outcome
            assert outcome == expected
            assert at_goal or np.array_equal(frame, expected_frame)
            done, goal_count = at_goal or truncated, goal_count + at_goal
    assert 0 < goal_count < 6
    env.close()
    assert server.messages[-1].endswith(":0:6</Close>")


def test_second_mission_is_rejected_until_the_first_env_closes(server):
    first, second = make_malmo_env(server), make_malmo_env(server, timeout=0.5)
    first.reset(seed=0)
    with pytest.raises(MalmoError, match=r"(did not accept the mission|timed out).*has no other client"):
        second.reset(seed=0)
    first.close()
    second.unwrapped.timeout = 60
    assert second.reset(seed=0)[0].any()
    second.close()


def test_study_evaluates_after_training(server, tmp_path):
    overrides = {
        "environment.id": "workers.tasks:evo/Malmo-v0",
        "environment.kwargs": {"port": server.server_address[1], "settle": 0, "timeout": 60},
        "environment.repeatable": False,
        "encoder": None,
        "learners": ["deep-tamer"],
        "study": {"trials": 2, "trials_per_job": 1, "steps": 3, "games": 2, "game_steps": 2},
    }
    study = evo.run("navigation", out=tmp_path, overrides=overrides, serial=True, quiet=True)
    assert len(study.learners["deep-tamer"]["fresh"]["by_trial"]) == 2
    assert not server.mission.is_running()


def send_slowly(handler, _):
    handler.wfile.write(struct.pack("!I", 1000))
    for _ in range(1000):
        handler.wfile.write(b"x")
        time.sleep(0.05)


def make_statistics_fault(statistics):
    return lambda handler, _: (
        handler.receive(),
        handler.send(b"x", struct.pack("!dbb", 0, 0, 1), statistics, b""),
    )


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("peek", lambda handler, _: None, "timed out"),
        ("peek", send_slowly, "timed out"),
        ("peek", lambda handler, _: handler.send(b"", b"\0"), "did not send a frame|timed out"),
        ("peek", lambda handler, _: handler.send(b"", b"\1"), "ended the mission"),
        ("peek", lambda handler, _: handler.send(b"abc", b"\0"), "frame of 3 bytes"),
        ("peek", lambda handler, _: handler.send(b"abc", b"ab"), "2 bytes instead of 1"),
        (
            "peek",
            lambda handler, _: handler.wfile.write(b"HTTP"),
            "announced a message of 1,213,486,160 bytes",
        ),
        ("peek", lambda handler, _: handler.request.shutdown(socket.SHUT_RDWR), "closed the connection"),
        ("step", make_statistics_fault(b'{"XPos": 30, "ZPos": 0, "Yaw": 0}'), "its agent is at"),
        ("step", make_statistics_fault(b"[]"), "have no XPos"),
    ],
)
def test_protocol_error_is_reported_and_the_next_reset_recovers(server, kind, fault, message):
    env = make_malmo_env(server, timeout=1 if "timed out" in message else 60)
    server.faults[kind] = fault
    with pytest.raises(MalmoError, match=message):
        env.reset(seed=0), env.step(1)
    server.faults.clear()
    env.unwrapped.timeout = 60
    assert env.reset(seed=0)[0].any()
    env.close()


def test_connection_error_explains_how_to_launch_minecraft():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        env = gymnasium.make("workers.tasks:evo/Malmo-v0", port=unused_socket.getsockname()[1])
        with pytest.raises(MalmoError, match=r"127\.0\.0\.1:\d+: Connection refused.*launchClient"):
            env.reset()
