"""Runs a Triton kernel on PyTorch's tensors."""

import torch
import triton
import triton.language as tl

import job


@triton.jit
def softmax(rows: tl.tensor, width: tl.constexpr) -> None:
    row = rows + tl.program_id(0) * width + tl.arange(0, width)
    powers = tl.exp(tl.load(row))
    tl.store(row, powers / tl.sum(powers, axis=0))


def main() -> None:
    torch.manual_seed(0)

    def step() -> float:
        rows = torch.randn(64, 512).cuda()
        softmax[(len(rows),)](rows, width=rows.shape[1])
        return float(rows.cpu().square().sum())

    job.run("triton-softmax", step, steps=20)


if __name__ == "__main__":
    main()
