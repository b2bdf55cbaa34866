"""Networks of a user's, most of which no exporter can be faithful to."""

import torch
from torch import nn


class Dropped(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(nn.Linear(inputs, 8), nn.Dropout(0.5), nn.Linear(8, outputs))


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x) if x[0, 0] > 0 else -super().forward(x)


class Fickle(nn.Linear):
    """Only a network with two outputs changes when it is traced."""

    def forward(self, x):
        return super().forward(x) + int(torch.jit.is_tracing() and self.out_features == 2)
