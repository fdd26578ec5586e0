"""The built-in component classes. The first of each kind is its default. A plug-in adds its own."""

from evo.config.external import ExternalAlgorithm, ExternalEnvironment
from evo.spaces.fixed import FixedSpace
from evo.spaces.free import FreeSpace
from evo.spaces.rules import RulesSpace
from workers.environments.adapters.settings import Gymnasium, PettingZoo
from workers.feedback.settings import FEEDBACK_LEARNERS
from workers.learners.dqn.settings import DQN
from workers.learners.function.settings import FunctionAlgorithm
from workers.learners.ppo.settings import PPO
from workers.learners.rllib.settings import RLlibDQN, RLlibPPO
from workers.pong.environment import Pong

ENVIRONMENTS = (Pong, Gymnasium, PettingZoo, ExternalEnvironment)
LEARNERS = (DQN, PPO, RLlibDQN, RLlibPPO, FunctionAlgorithm, *FEEDBACK_LEARNERS, ExternalAlgorithm)
SPACES = (RulesSpace, FixedSpace, FreeSpace)
