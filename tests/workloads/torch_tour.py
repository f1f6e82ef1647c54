"""Visits corners of PyTorch that each lean on another part of the driver API."""

from __future__ import annotations

import torch
from torch.utils.data import DataLoader, TensorDataset

import job

DATA = torch.arange(256.0).reshape(16, 16) / 64


def fft() -> float:
    return float(torch.view_as_real(torch.fft.rfft(DATA.cuda())).abs().sum())


def loader_with_forked_workers() -> float:
    batches = DataLoader(
        TensorDataset(DATA),
        batch_size=4,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context="fork",
    )
    return float(sum(batch.cuda(non_blocking=True).sum() for (batch,) in batches))


def side_stream() -> float:
    stream = torch.cuda.Stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.stream(stream):
        start.record()
        on_host = (DATA.cuda() * 2).to("cpu", non_blocking=True)
        end.record()
    end.synchronize()
    assert start.elapsed_time(end) >= 0
    return float(on_host.sum())


def last_gpu() -> float:
    return float((DATA.to("cuda:0").to(f"cuda:{torch.cuda.device_count() - 1}") + 1).sum())


def half_precision() -> float:
    with torch.autocast("cuda", torch.bfloat16):
        return float((DATA.cuda() @ DATA.cuda()).float().sum())


if __name__ == "__main__":
    for corner in fft, loader_with_forked_workers, side_stream, last_gpu, half_precision:
        job.run(corner.__name__, corner, steps=2)
