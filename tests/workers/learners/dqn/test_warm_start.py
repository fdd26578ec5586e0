import pickle

from workers.plugins import Plugin
from workers.pong.environment import Pong

PLUGIN_SOURCE = """
from typing import Literal
from workers.learners.dqn.settings import DQN

class FixedEpsilon(DQN):
    name: Literal["fixed-epsilon"] = "fixed-epsilon"
    epsilon: float = 0.5

    def compute_epsilon(self, progress):
        return self.epsilon
"""


def test_a_plugin_subclass_keeps_its_fields_and_methods_when_warm_starts_are_enabled():
    original = Plugin(file="fixed.py", text=PLUGIN_SOURCE).load().FixedEpsilon(epsilon=0.25)
    on_worker = pickle.loads(pickle.dumps(original.heritable()))
    assert (on_worker.name, on_worker.compute_epsilon(0)) == ("fixed-epsilon", 0.25)
    assert (original.keeps_history, on_worker.keeps_history) == (False, True)
    assert on_worker.state_bytes(Pong().describe()) > original.state_bytes(Pong().describe())
