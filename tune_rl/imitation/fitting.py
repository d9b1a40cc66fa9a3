"""Fits a policy's acting network to labelled rows, and its values to their returns."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tune_rl.algorithms.actor_critic.returns import generalized_advantages
from tune_rl.arrays import Array
from tune_rl.batch import Batch, concat, row_count, take
from tune_rl.imitation.steps import Step, rows_of
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.packing import unpacked
from tune_rl.policies.epsilon_greedy import EpsilonGreedyPolicy
from tune_rl.policies.learning_policy import LearningPolicy

BATCH_SIZE = 256
_RATE = 5e-3  # at first. It falls to 0 in each fit.
_SMOOTHING = 0.03  # the chance that is left for other actions, so that training can find them
_Q_TEMPERATURE = 0.1  # Q-values differ by less than logits do
_LAMBDA, _TARGET_REFRESHES = 0.98, 8  # each refresh carries returns about 50 steps further
_LOG_STD = -1.5  # of an actor that gives its own deviations
_CRITIC_TAU = 0.1  # a fixed actor leaves the targets nothing to chase
_ROWS_AT_ONCE = 2048


class Imitation:
    """It works on `policy.model`, which shares its weights with either back end."""

    def __init__(self, policy: LearningPolicy, rng: np.random.Generator) -> None:
        self._policy, self._rng = policy, rng
        self._scores_are_values = isinstance(policy, EpsilonGreedyPolicy)
        self.rows: Batch = {}

    def add(self, steps: list[Step]) -> None:
        policy, rows = self._policy, rows_of(self._policy, steps)
        if policy.config.clip_rewards:
            rows["rewards"] = np.sign(rows["rewards"])
        if policy.observation_filter:
            policy.observation_filter.observe(rows["obs"].reshape(len(steps), -1))
        if policy.reward_filter:
            policy.reward_filter.observe_returns(rows, policy.config.gamma)
        self.rows = concat([self.rows, rows]) if self.rows else rows

    def fit(self, updates: int) -> None:
        policy, rows = self._policy, self.rows
        obs = self._tensor(rows["obs"])
        labels = torch.as_tensor(rows["labels"]).reshape(len(obs), -1)
        actions = torch.as_tensor(rows["actions"])
        adam = torch.optim.Adam(policy.model.parameters(), _RATE, foreach=True)
        for update in range(updates):
            if update % max(updates // _TARGET_REFRESHES, 1) == 0:
                returns = self._returns(obs)
            batch = torch.as_tensor(self._rng.integers(len(obs), size=BATCH_SIZE))
            scores, values, log_stds = self._forward(obs[batch])
            loss = self._imitation_loss(scores, labels[batch])
            if self._scores_are_values:
                values = scores.gather(1, actions[batch, None])[:, 0]
            if values is not None:
                is_legal = values != ILLEGAL
                loss += functional.huber_loss(values * is_legal, returns[batch] * is_legal)
            if log_stds is not None:
                loss += 0.01 * (log_stds - _LOG_STD).square().mean()
            adam.param_groups[0]["lr"] = _RATE * (1 - update / updates)
            adam.zero_grad()
            loss.backward()
            adam.step()
        policy.update_targets(1.0)

    def fit_separate_critic(self, replayed: Batch, updates: int) -> None:
        """By the policy's own updates, which must be warming up so that its actor stays."""
        policy = self._policy
        if self._forward(self._tensor(self.rows["obs"][:1]))[1] is not None:
            return
        for _ in range(updates):
            rows = take(replayed, self._rng.integers(row_count(replayed), size=BATCH_SIZE))
            rows = policy.filtered(unpacked(rows, policy.row_layout), policy.raw_columns)
            policy.learn_on_batch(rows)
            policy.update_targets(_CRITIC_TAU)

    def _tensor(self, obs: Array) -> Tensor:
        scale = self._policy.observation_filter
        return torch.as_tensor(scale(obs) if scale else obs)

    def _forward(self, obs: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The options' scores and then the numbers, each state's value, and SAC's deviations."""
        policy, model = self._policy, self._policy.model
        outputs, values, _ = model(obs)
        scores = model.mask_illegal(policy.greedy_scores(outputs, values), obs)
        if self._scores_are_values:
            return scores, scores.max(1).values, None
        if values is not None:
            return scores, values[:, 0], None
        log_stds = outputs[:, scores.shape[1] :]
        return scores, None, log_stds if log_stds.numel() else None

    def _imitation_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        actions, losses = self._policy.actions, []
        *choices, numbers = scores.split([*actions.sizes, actions.log_stds], 1)
        for index, logits in enumerate(choices):
            is_legal = logits != ILLEGAL
            chosen = functional.one_hot(labels[:, index].long(), logits.shape[1])
            targets = is_legal * ((1 - _SMOOTHING) * chosen + _SMOOTHING / logits.shape[1])
            logits = logits.clamp(min=-1e9) / (_Q_TEMPERATURE if self._scores_are_values else 1)
            losses.append(-(targets * logits.log_softmax(1)).sum(1).mean())
        if actions.log_stds:
            # Nearly the absolute error, which a jump in the controller's rule does not blur.
            losses.append(functional.smooth_l1_loss(numbers, labels[:, len(choices) :], beta=0.05))
        return torch.stack(losses).sum()

    @torch.no_grad()
    def _returns(self, obs: Tensor) -> Tensor:
        """λ-returns under the present values."""
        policy, rows = self._policy, self.rows
        if self._forward(obs[:1])[1] is None:
            return torch.zeros(row_count(rows))

        def values_of(observations: Tensor) -> Array:
            parts = [self._forward(part)[1] for part in observations.split(_ROWS_AT_ONCE)]
            found = torch.cat([part for part in parts if part is not None]).numpy()
            return np.where(found == ILLEGAL, np.float32(0), found)

        values, next_values = values_of(obs), values_of(self._tensor(rows["new_obs"]))
        next_values[rows["terminateds"]] = 0
        rewards = policy.reward_filter(rows["rewards"]) if policy.reward_filter else rows["rewards"]
        ends, gamma = rows["terminateds"] | rows["truncateds"], policy.config.gamma
        advantages = generalized_advantages(rewards, values, next_values, ends, gamma, _LAMBDA)
        return torch.as_tensor(values + advantages)
