"""An `Architecture` as a torch module."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tune_rl.arrays import Array
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.torch.layers import Dense, NoisyDense, build_front


class Encoder(nn.Module):
    def __init__(self, architecture: Architecture, name: str, seed: int) -> None:
        super().__init__()
        model = architecture.model
        self.front = build_front(architecture, name, seed)
        self.dense = nn.Sequential(*(Dense(layer, seed) for layer in architecture.block(name)))
        self.lstm = None
        if model.use_lstm:
            inputs = architecture.encoder_widths[-1]
            self.lstm = nn.LSTM(inputs, model.lstm_cell_size, batch_first=True)

    def forward(self, obs: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        features = self.dense(self.front(obs))
        if self.lstm is None or state is None:
            return features, None
        hidden, cell = (part.contiguous() for part in state.unsqueeze(0).chunk(2, -1))
        features, (hidden, cell) = self.lstm(
            features.view(state.shape[0], -1, features.shape[-1]), (hidden, cell)
        )
        return features.flatten(0, 1), torch.cat([hidden[0], cell[0]], -1)


class ModelOutput(NamedTuple):
    outputs: Tensor  # [rows, outputs]; for a Gaussian policy, the means and then log deviations
    values: Tensor | None  # [rows, value outputs]
    state: Tensor | None


class Model(nn.Module):
    _divisors: Tensor | None

    def __init__(self, architecture: Architecture, seed: int) -> None:
        super().__init__()
        self.observations = architecture.observations
        self._mask_entries = architecture.mask_entries
        divisors = architecture.divisors
        if divisors is None:
            self._divisors = None
        else:
            shaped = torch.from_numpy(divisors).reshape(self.observations.model_shape)
            self.register_buffer("_divisors", shaped, persistent=False)
        self.encoder = Encoder(architecture, "encoder", seed)
        self.head = self._head(architecture, "head", seed)
        self.value_encoder = self.value_head = self.log_std = None
        if architecture.separate_value:
            self.value_encoder = Encoder(architecture, "value_encoder", seed)
        if architecture.value_outputs:
            self.value_head = self._head(architecture, "value_head", seed)
        if architecture.log_stds:
            start = math.log(architecture.initial_std)
            self.log_std = nn.Parameter(torch.full([architecture.log_stds], start))
        self._noisy_layers = [layer for layer in self.modules() if isinstance(layer, NoisyDense)]

    def _head(self, architecture: Architecture, name: str, seed: int) -> nn.Sequential:
        layers = architecture.block(name)
        if architecture.noise is None:
            return nn.Sequential(*(Dense(layer, seed) for layer in layers))
        return nn.Sequential(*(NoisyDense(layer, seed, architecture.noise) for layer in layers))

    def set_noise(self, noisy: bool) -> None:
        for layer in self._noisy_layers:
            layer.noisy = noisy

    def _scaled(self, obs: Tensor) -> Tensor:
        encoding = self.observations
        if encoding.mask_size:
            obs = obs[:, : encoding.size].reshape(-1, *encoding.model_shape)
        return obs.float() if self._divisors is None else obs.float() / self._divisors

    def features(self, obs: Tensor) -> Tensor:
        """What the heads read, before any `action_inputs`."""
        features: Tensor = self.encoder(self._scaled(obs), None)[0]
        return features

    def forward(self, obs: Tensor, state: Tensor | None = None, values: bool = True) -> ModelOutput:
        """With an LSTM, `obs` is `len(state)` sequences of equal length, one after another."""
        obs, value_state = self._scaled(obs), None
        if state is not None and self.value_encoder is not None:
            state, value_state = state.chunk(2, -1)
        features, state = self.encoder(obs, state)
        outputs = self.head(features)
        if self.log_std is not None:
            outputs = torch.cat([outputs, self.log_std.expand(outputs.shape[0], -1)], -1)
        if self.value_head is None or (not values and state is None):
            return ModelOutput(outputs, None, state)
        if self.value_encoder is not None:
            features, value_state = self.value_encoder(obs, value_state)
            if state is not None and value_state is not None:
                state = torch.cat([state, value_state], -1)
        return ModelOutput(outputs, self.value_head(features), state)

    def mask_illegal(self, scores: Tensor, obs: Tensor) -> Tensor:
        """`scores` with the actions that the observation's mask forbids at `ILLEGAL`.

        Columns past those that the mask covers, such as a Gaussian's, stay as they are.
        """
        if not self.observations.mask_size:
            return scores
        illegal = obs[:, self.observations.size :] == 0
        if self._mask_entries is not None:
            illegal = illegal[:, torch.as_tensor(self._mask_entries, device=obs.device)].any(2)
        covered = illegal.shape[1]
        return torch.cat(
            [scores[:, :covered].masked_fill(illegal, ILLEGAL), scores[:, covered:]], 1
        )


def model_on(architecture: Architecture, arrays: Mapping[str, Array]) -> Model:
    """A model whose parameters are these arrays themselves, and not copies."""
    model = Model(architecture, seed=0).eval()
    model.load_state_dict({name: torch.from_numpy(arrays[name]) for name in arrays}, assign=True)
    return model
