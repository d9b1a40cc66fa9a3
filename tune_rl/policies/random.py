"""An opponent that plays at random."""

import numpy as np

from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.jit import Array, Floats
from tune_rl.nn.compiled.random import uniform
from tune_rl.policies.policy import Acting, Policy


class RandomPolicy(Policy):
    """Uniform over the legal actions, in evaluation too."""

    kind = "random"

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, None]:
        shape = (len(obs), self.actions.outputs)
        if self.actions.log_stds:
            draws = [2 * uniform(acting.rng) - 1 for _ in range(shape[0] * shape[1])]
            return np.array(draws, np.float32).reshape(shape), None
        logits = np.zeros(shape, np.float32)
        if self.encoder.mask_size:
            logits[obs[:, self.encoder.size :] == 0] = ILLEGAL
        return self.actions.sample(logits, acting.rng), None
