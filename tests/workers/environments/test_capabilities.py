"""The optional methods of `Environment`: their defaults, and those of a Gymnasium environment."""

from types import SimpleNamespace

import numpy as np
import pytest

from workers.environments.adapters.settings import Gymnasium
from workers.environments.interface import NO_OPPONENT, Description, Environment


class Minimal(Environment):
    """Defines only the required methods, and fields that a plug-in might choose."""

    repeatable: bool = True
    render: bool = False

    def describe(self):
        return Description(1, 2, 0, {}, {}, [NO_OPPONENT])

    def open(self, opponents, seed):
        return SimpleNamespace(render=lambda index: np.full((1, 1), seed)) if self.render else object()


def test_defaults_need_only_describe_and_open():
    environment = Minimal()
    assert environment.with_plugin(None).with_space_info() is environment
    assert environment.get_static_description() == environment.describe()
    assert environment.get_ui_hints() == (["action 0", "action 1"], None, None, None)
    assert environment.get_simulator_pair() is None
    assert environment.get_export_spec(self_play=False) is None


def test_default_renderer_calls_the_vector_env():
    _, render = Minimal(render=True).open_rendered(NO_OPPONENT, seed=7)
    assert render(None, None).tolist() == [[7]]
    with pytest.raises(TypeError, match="must return an array"):
        Minimal().open_rendered(NO_OPPONENT, seed=7)


def test_static_description_never_starts_an_environment():
    assert Gymnasium(id="Unregistered-v0").get_static_description() is None
    layout = Gymnasium(id="CartPole-v1").get_space_info()
    assert Gymnasium(id="Unregistered-v0", layout=layout).get_static_description().observation_size == 4
