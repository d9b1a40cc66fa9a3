"""PQN on MinAtar's Breakout in plain torch, with its authors' settings."""

import numpy as np
import torch
from common import report_rate
from minatar.gym import BaseEnv
from torch import nn

ENVS, STEPS, EPOCHS, MINIBATCHES, GAMMA, LAMBDA, EPSILON = 128, 32, 2, 32, 0.99, 0.65, 0.05


class QNetwork(nn.Module):
    def __init__(self, planes, actions):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(planes, 16, 3), nn.LayerNorm(16)
        dense = nn.Linear(16 * 8 * 8, 128), nn.LayerNorm(128), nn.ReLU(), nn.Linear(128, actions)
        self.dense = nn.Sequential(*dense)

    def forward(self, grids):
        planes = self.convolution(grids.float().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.dense(self.norm(planes).relu().flatten(1))


class Learner:
    def __init__(self):
        self.envs = [BaseEnv("breakout") for _ in range(ENVS)]
        self.obs = np.stack([env.reset(seed=seed)[0] for seed, env in enumerate(self.envs)])
        self.choices = int(self.envs[0].action_space.n)
        self.network = QNetwork(self.obs.shape[-1], self.choices)
        self.adam = torch.optim.Adam(self.network.parameters(), 5e-4, fused=True)
        self.batches = 0

    @torch.no_grad()
    def sample(self):
        grids, actions, best = [], [], []
        rewards, ends = np.zeros((2, STEPS, ENVS), np.float32)
        for step in range(STEPS):
            grids.append(torch.tensor(self.obs))
            value, greedy = self.network(grids[-1]).max(1)
            is_random = torch.rand(ENVS) < EPSILON
            actions.append(torch.where(is_random, torch.randint(self.choices, (ENVS,)), greedy))
            best.append(value)
            for index, (env, action) in enumerate(
                zip(self.envs, actions[-1].tolist(), strict=True)
            ):
                obs, rewards[step, index], ends[step, index], _, _ = env.step(action)
                self.obs[index] = env.reset()[0] if ends[step, index] else obs
        best.append(self.network(torch.tensor(self.obs)).amax(1))
        rewards, discounts = torch.tensor(rewards), torch.tensor(GAMMA * (1 - ends))
        targets, later = torch.empty(STEPS, ENVS), best[-1]
        for step in reversed(range(STEPS)):
            following = LAMBDA * later + (1 - LAMBDA) * best[step + 1]
            targets[step] = later = rewards[step] + discounts[step] * following
        return torch.cat(grids), torch.cat(actions), targets.flatten()

    def advance(self):
        grids, actions, targets = self.sample()
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(grids)).chunk(MINIBATCHES):
                taken = self.network(grids[rows]).gather(1, actions[rows, None])[:, 0]
                self.adam.zero_grad()
                ((taken - targets[rows]).square().mean() / 2).backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), 10)
                self.adam.step()
        self.batches += 1
        return self.batches * ENVS * STEPS, self.batches * EPOCHS * MINIBATCHES


if __name__ == "__main__":
    torch.set_num_threads(1)
    report_rate(Learner().advance, ENVS * STEPS)
