"""Multiplies 16-bit matrices, and fails unless every product matches the CPU's."""

from __future__ import annotations

import argparse
from typing import Callable

import torch

import job


def gemm_step(dtype: torch.dtype, size: int) -> Callable[[], float]:
    torch.manual_seed(0)
    a, b, bias = (torch.rand(shape).to(dtype) for shape in [(size, size), (size, size), (size,)])
    exact = a.float() @ b.float()
    expected = torch.stack([exact, exact + bias.float()])
    a, b, bias = a.cuda(), b.cuda(), bias.cuda()

    def step() -> float:
        # PyTorch gives the first to cuBLAS and the second to cuBLASLt.
        products = torch.stack([a @ b, torch.addmm(bias, a, b)]).cpu().float()
        torch.testing.assert_close(products, expected, rtol=4 * torch.finfo(dtype).eps, atol=0)
        return float(products.mean())

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=4)
    args = parser.parse_args()
    job.run("gemm-float16", gemm_step(torch.float16, args.size), args.steps)
    if torch.cuda.get_device_capability() >= (8, 0):
        job.run("gemm-bfloat16", gemm_step(torch.bfloat16, args.size), args.steps)


if __name__ == "__main__":
    main()
