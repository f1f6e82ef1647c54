"""A PyTorch training job that is steered line by line, like driver_shell.py."""

from __future__ import annotations

import torch

import job
from torch_train import training_step


class Shell:
    def __init__(self) -> None:
        self._step = training_step("small-conv", torch.device("cuda"))

    def step(self) -> float:
        return self._step()

    def memory(self) -> dict[str, int]:
        free, total = torch.cuda.mem_get_info()
        capacity = torch.cuda.get_device_properties(0).total_memory
        return {"free": free, "total": total, "capacity": capacity}

    def allocate(self, size: int) -> str | None:
        """Returns PyTorch's message if memory runs out. Frees the memory again."""
        try:
            torch.empty(size, dtype=torch.uint8, device="cuda")
        except torch.cuda.OutOfMemoryError as error:
            return str(error)
        torch.cuda.empty_cache()
        return None


if __name__ == "__main__":
    job.serve(Shell())
