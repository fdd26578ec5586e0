"""Renders the exported module that loads a policy."""

import math

from evo.config.models import SearchConfig
from evo.export.rendering import render_template
from workers.arrays import StateDict
from workers.environments.actions import ActionSpec
from workers.environments.capabilities import SourceTemplate
from workers.environments.interface import Environment
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.jobs.evaluation import EVAL_EPSILON
from workers.learners.ppo.settings import PPO
from workers.networks.interface import CONVOLUTIONS

POLICY_FILE = "policy.py"
_TEMPLATE_MODULE = "evo.export.templates.policy"


def render_policy_loader(weights: StateDict, config: SearchConfig, reward: str) -> str:
    """Return the source of policy.py for the `weights` of a built-in learner."""
    first_layer = weights["0.weight"]
    strides = tuple(layer.stride for layer in CONVOLUTIONS) if first_layer.ndim > 2 else ()
    constants: dict[str, object] = {
        "OBSERVATION_SIZE": None if strides else first_layer.shape[1],
        "STRIDES": strides,
        "EVALUATION_EPSILON": EVAL_EPSILON,
    }
    if isinstance(config.learner, PPO):
        constants |= {"ACTIVATION": config.learner.activation_fn, "RANDOM_TIES": False}
    definitions = {}
    # In a read-only config, a plug-in's environment is unresolved.
    if isinstance(config.environment, Environment):
        description = wrap_for_reward(config.environment, reward).describe()
        spec = description.action_spec
        constants |= {
            "OBSERVATION_SIZE": description.observation_size,
            "ACTION_KIND": spec.kind,
            "ACTION_SIZES": spec.sizes,
            "MASK_OFFSET": spec.mask_offset,
        }
        definitions = _format_box_constants(spec) if spec.kind == "box" else {}
    return render_template(SourceTemplate(_TEMPLATE_MODULE, constants, definitions))


def render_feedback_policy_loader(
    weights: StateDict, image_shape: tuple[int, ...], *, is_greedy: bool
) -> str:
    """Return the source of policy.py for a feedback learner. `image_shape` is () without an encoder."""
    constants = {
        "OBSERVATION_SIZE": math.prod(image_shape) if image_shape else weights["0.weight"].shape[1],
        "IMAGE_SHAPE": image_shape,
        "ENCODER_STRIDES": tuple(layer.stride for layer in CONVOLUTIONS) if image_shape else (),
        "SAMPLE_CHOICES": not is_greedy,
        "EVALUATION_EPSILON": 0.0,
    }
    return render_template(SourceTemplate(_TEMPLATE_MODULE, constants))


def _format_box_constants(spec: ActionSpec) -> dict[str, str]:
    from workers.learners.distributions import compute_box_transform

    center, scale = compute_box_transform(spec)
    ranges = {
        "ACTION_BOUNDS": zip(spec.low, spec.high, strict=True),
        "RANDOM_RANGES": zip((center - scale).tolist(), (center + scale).tolist(), strict=True),
    }
    return {name: f"{name} = {tuple(pairs)}".replace("inf", "math.inf") for name, pairs in ranges.items()}
