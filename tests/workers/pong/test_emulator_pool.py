from safetensors.numpy import save

from tests.workers.pong.test_emulator import ROBOT_FLAGS, reset_all, run_random_frames
from workers.pong import emulator
from workers.pong.emulator import Emulators


def run_new_batch(frames):
    emulators = Emulators(ROBOT_FLAGS)
    trace = run_random_frames(emulators, reset_all(emulators), frames)
    return trace, [screen.tobytes() for screen in emulators.get_screens()], save(emulators.state())


def test_pooled_emulators_are_reused_without_leaking_state(monkeypatch):
    monkeypatch.setattr(emulator, "_IDLE_EMULATORS", {True: [], False: []})
    expected = run_new_batch(100)
    monkeypatch.delattr(emulator, "_get_rom_path")
    run_new_batch(333)
    assert run_new_batch(100) == expected
