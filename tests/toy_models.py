"""Custom models, apart from the toy environments so that those import no torch."""

import torch
from gymnasium import spaces


class TinyModel(torch.nn.Module):
    def __init__(self, observation_space, action_space, num_outputs, too_wide=0):
        super().__init__()
        self.layer = torch.nn.Linear(spaces.flatdim(observation_space), num_outputs + too_wide)

    def forward(self, obs):
        return self.layer(obs.flatten(1)).tanh()


class BoardModel(torch.nn.Module):
    """A convolution over a tic-tac-toe board."""

    def __init__(self, observation_space, action_space, num_outputs, channels):
        super().__init__()
        self.conv = torch.nn.Conv2d(2, channels, 2)
        self.dense = torch.nn.Linear(4 * channels, num_outputs)

    def forward(self, boards):
        return self.dense(self.conv(boards.permute(0, 3, 1, 2)).relu().flatten(1)).relu()


class DropoutModel(TinyModel):
    def forward(self, obs):
        return torch.nn.functional.dropout(super().forward(obs), 0.5, self.training)


class ScanningModel(torch.nn.Module):
    """Reads the observation's numbers in turn, with the call that cuDNN's warning asks for."""

    def __init__(self, observation_space, action_space, num_outputs):
        super().__init__()
        self.gru = torch.nn.GRU(1, num_outputs, batch_first=True)

    def forward(self, obs):
        self.gru.flatten_parameters()
        return self.gru(obs.unsqueeze(-1))[1][0]
