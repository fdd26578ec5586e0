import subprocess
import sys

import pytest
from pydantic import ValidationError

from workers.pong import Pong


def test_describing_pong_imports_no_compiler_and_no_emulator():
    program = "import sys, workers.pong; workers.pong.Pong().describe(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numba", "pettingzoo", "gymnasium", "ale_py", "multi_agent_ale_py"} & set(modules)


@pytest.mark.parametrize("settings", [{"sticky": 1.5}, {"sticky": True}, {"backend": "mame"}, {"skip": 4}])
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(ValidationError):
        Pong(**settings)


def test_unknown_opponent_error_lists_the_choices():
    with pytest.raises(ValueError, match=r'no opponent "traker".*tracker'):
        Pong().open(["self", "traker"], seed=0)


@pytest.mark.parametrize("backend", ["twin", "atari"])
def test_simulator_pair_keeps_the_sticky_probability(backend):
    pair = Pong(backend=backend, sticky=0.1).get_simulator_pair()
    assert (pair.simulator, pair.reference.sticky) == (Pong(backend="twin", sticky=0.1), 0.1)


def test_pixel_pong_has_no_simulator():
    assert Pong(pixels=True).get_simulator_pair() is None
