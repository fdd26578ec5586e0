"""The DQN workload in tuned torch: many learners per batched product, fused Adam, and a NumPy env."""

from functools import reduce

import numpy as np
import torch

from scripts.benchmarks.peers import workload

NUM_ENVS = 256
SETTINGS = [(4,), (8,), (16,), (32,)]
"""Learners per batched product."""


def forward(layers, inputs):
    for index, (weight, bias) in enumerate(layers):
        inputs = torch.baddbmm(bias, inputs.relu_() if index else inputs, weight)
    return inputs


class Learners:
    def __init__(self, spec, learner_count):
        self.spec, self.learner_count = spec, learner_count
        self.rng = np.random.default_rng(0)
        self.online = [
            (
                torch.randn(learner_count, inputs, outputs) / inputs**0.5,
                torch.zeros(learner_count, 1, outputs),
            )
            for inputs, outputs in spec.get_layer_shapes()
        ]
        parameters = [parameter.requires_grad_() for layer in self.online for parameter in layer]
        self.optimizer = torch.optim.Adam(parameters, workload.LEARNING_RATE, fused=True)
        self.observations = self.rng.random((learner_count * NUM_ENVS, workload.OBSERVATION_SIZE), np.float32)
        self.replay = np.zeros((learner_count, workload.BUFFER_SIZE, workload.COLUMN_COUNT), np.float32)
        self.steps = self.updates = 0

    def __call__(self):
        self.collect_transitions()
        for _ in range(NUM_ENVS // workload.STEPS_PER_UPDATE):
            self.update()
        return self.learner_count * NUM_ENVS

    @torch.no_grad()
    def collect_transitions(self):
        observations = self.observations
        values = forward(self.online, torch.from_numpy(observations).view(self.learner_count, NUM_ENVS, -1))
        actions = workload.select_epsilon_greedy(
            np, values.numpy().argmax(2).ravel(), self.rng.random(len(observations))
        )
        self.observations, rewards = workload.step_env(np, observations, actions)
        rows = np.column_stack([observations, self.observations, actions.astype(np.float32), rewards])
        start_index = self.steps % workload.BUFFER_SIZE
        self.replay[:, start_index : start_index + NUM_ENVS] = rows.reshape(
            self.learner_count, NUM_ENVS, workload.COLUMN_COUNT
        )
        self.steps += NUM_ENVS

    def update(self):
        if self.updates % workload.TARGET_PERIOD == 0:
            self.target = [[parameter.detach().clone() for parameter in layer] for layer in self.online]
        indices = self.rng.integers(
            min(self.steps, workload.BUFFER_SIZE), size=(self.learner_count, self.spec.batch)
        )
        indices += workload.BUFFER_SIZE * np.arange(self.learner_count)[:, None]
        rows = torch.from_numpy(self.replay.reshape(-1, workload.COLUMN_COUNT).take(indices, axis=0))
        targets = rows[..., workload.REWARD] + workload.DISCOUNT * self.compute_next_values(
            rows[..., workload.NEXT_OBSERVATION]
        )
        values = forward(self.online, rows[..., workload.OBSERVATION])
        action_values = values.gather(2, rows[..., workload.ACTION, None].long())[..., 0]
        self.optimizer.zero_grad()
        (self.learner_count * torch.nn.functional.huber_loss(action_values, targets)).backward()
        self.optimizer.step()
        self.updates += 1

    @torch.no_grad()
    def compute_next_values(self, observations):
        values = forward(self.target, observations)
        if self.spec.double:
            return values.gather(2, forward(self.online, observations).argmax(2, keepdim=True))[..., 0]
        # Several times as fast as `amax` over so short an axis.
        return reduce(torch.maximum, values.unbind(2))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    workload.print_best_rate(Learners, SETTINGS)
