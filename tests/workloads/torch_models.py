"""The models that torch_train.py trains, each with its optimiser and a seeded synthetic batch."""

from __future__ import annotations

from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn


class Task(NamedTuple):
    model: nn.Module
    inputs: Tensor
    targets: Tensor
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.SGD
    learning_rate: float = 0.05


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_norm(inputs, width, 1),
            nn.ReLU(inplace=True),
            conv_norm(width, width, 3, stride),
            nn.ReLU(inplace=True),
            conv_norm(width, 4 * width, 1),
        )
        reshapes = stride != 1 or inputs != 4 * width
        self.shortcut = conv_norm(inputs, 4 * width, 1, stride) if reshapes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.branch(x) + self.shortcut(x))


class LanguageModel(nn.Module):
    def __init__(self, words: int, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Embedding(words, width),
            *(
                nn.TransformerEncoderLayer(width, heads, 4 * width, dropout, batch_first=True)
                for _ in range(layers)
            ),
            nn.Linear(width, words),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens).flatten(0, 1)


def classify(model: nn.Module, shape: tuple[int, ...], classes: int) -> Task:
    return Task(model, torch.randn(shape), torch.randint(classes, shape[:1]))


def predict_tokens(model: nn.Module, shape: tuple[int, int], words: int) -> Task:
    tokens, targets = torch.randint(words, shape), torch.randint(words, shape).flatten()
    return Task(model, tokens, targets, torch.optim.AdamW, learning_rate=1e-3)


def mlp() -> Task:
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    return classify(model, (64, 784), classes=10)


def small_conv() -> Task:
    model = nn.Sequential(
        conv_norm(3, 8, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        conv_norm(8, 8, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * 4 * 4, 10),
    )
    return classify(model, (8, 3, 8, 8), classes=10)


def small_transformer() -> Task:
    """Has no dropout, because the CPU and CUDA draw different random numbers."""
    model = LanguageModel(words=32, width=16, heads=2, layers=1, dropout=0.0)
    return predict_tokens(model, (4, 8), words=32)


def transformer() -> Task:
    """Many short kernels: on a fast GPU the host sets the pace."""
    model = LanguageModel(words=1000, width=256, heads=4, layers=4, dropout=0.1)
    return predict_tokens(model, (16, 128), words=1000)


def resnet50() -> Task:
    layers = [conv_norm(3, 64, 7, stride=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, padding=1)]
    channels = 64
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, stride if block == 0 else 1))
            channels = 4 * width
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))
    return classify(model, (32, 3, 224, 224), classes=1000)._replace(learning_rate=1e-3)


TASKS = {
    "mlp": mlp,
    "small-conv": small_conv,
    "small-transformer": small_transformer,
    "transformer": transformer,
    "resnet50": resnet50,
}
