"""An opponent that plays at random."""

import numpy as np

from tune_rl.arrays import Array, Floats
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.random import uniform
from tune_rl.policies.policy import Acting, Policy


class RandomPolicy(Policy):
    """Uniform over the legal actions, in evaluation too."""

    kind = "random"

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, None]:
        actions, rows = self.actions, len(obs)
        inputs = np.zeros((rows, actions.outputs + actions.log_stds), np.float32)
        if mask_size := self.encoder.mask_size:
            inputs[:, :mask_size][obs[:, self.encoder.size :] == 0] = ILLEGAL
        draws = [2 * uniform(acting.rng) - 1 for _ in range(rows * actions.log_stds)]
        return actions.sample(inputs, acting.rng, np.reshape(draws, (rows, actions.log_stds))), None
