#!/usr/bin/env python3
"""Trains a small network to read the handwritten digits that scikit-learn ships."""

import argparse
import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 360
BATCH_SIZE = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device, help="default: cuda")
    parser.add_argument("--epochs", default=6, type=int, help="default: %(default)s")
    args = parser.parse_args()

    if args.device.type == "cuda":
        if not torch.cuda.is_available():
            sys.exit("PyTorch sees no CUDA device. To train on the CPU, pass --device=cpu.")
        gpu = torch.cuda.get_device_properties(args.device)
        print(f"training on {gpu.name} with {gpu.total_memory // 2**20} MiB")

    # All random numbers are drawn on the CPU, so every device starts from the same weights.
    torch.manual_seed(0)
    pixels, digits = load_digits(return_X_y=True)
    order = torch.randperm(len(digits))
    images = (torch.tensor(pixels, dtype=torch.float32)[order] / 16 - 0.3).to(args.device)
    labels = torch.tensor(digits)[order].to(args.device)
    batches = list(
        zip(images[HELD_OUT:].split(BATCH_SIZE), labels[HELD_OUT:].split(BATCH_SIZE), strict=True)
    )

    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)).to(args.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.15, momentum=0.9)

    for epoch in range(1, args.epochs + 1):
        total = 0.0
        for inputs, targets in batches:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(batches):.6f}", flush=True)

    with torch.no_grad():
        correct = (model(images[:HELD_OUT]).argmax(dim=1) == labels[:HELD_OUT]).sum().item()
    print(f"held-out accuracy: {correct / HELD_OUT:.1%}")


if __name__ == "__main__":
    main()
