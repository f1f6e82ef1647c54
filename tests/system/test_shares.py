"""Four PyTorch jobs share one device."""

import contextlib
import sys

from harness.installation import WORKLOADS
from harness.process import wait_for

QUARTER = 1 << 30
TIMEOUT = 300


def step_together(jobs):
    """Has all jobs train a step at once, and returns the loss, on which they must agree."""
    for job in jobs:
        job.send("step")
    (loss,) = {job.answer(TIMEOUT) for job in jobs}
    return loss


def test_four_quarters_train_side_by_side(server):
    command = server.gpurun("--partial=0.25", sys.executable, WORKLOADS / "torch_shell.py")
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(command.start()) for _ in range(4)]
        losses = [step_together(jobs)]
        assert len(server.listing("leases")) == 4
        for job in jobs:
            memory = job.ask("memory", TIMEOUT)
            assert memory["total"] == memory["capacity"] == QUARTER
            assert QUARTER / 2 < memory["free"] < QUARTER

        # The device has room for this, but the share has not.
        assert "CUDA out of memory" in jobs[0].ask(f"allocate {QUARTER}", TIMEOUT)
        for job in jobs:
            assert job.ask(f"allocate {QUARTER // 2}", TIMEOUT) is None
        losses.append(step_together(jobs))

        jobs.pop().kill()
        wait_for(lambda: len(server.listing("leases")) == 3, "the share to return", timeout=5)
        server.gpurun("--partial=0.25", "--queue-timeout=0", "true").run(TIMEOUT).check()
        losses.append(step_together(jobs))

        assert losses[0] > losses[1] > losses[2]
        for job in jobs:
            job.wait(TIMEOUT).check()


def test_pytorch_starts_on_a_host_that_has_more_gpus_than_the_lease(build):
    # PyTorch finds the host's NVML, which shows all four.
    program = "import torch; print(torch.cuda.device_count(), torch.ones(1).cuda().item())"
    command = build.direct(build.bin("gpurun"), sys.executable, "-c", program, softgpu="count=4")
    assert command.with_env(GPURUN_SOFTGPU="count=4").run(TIMEOUT).check().stdout == "1 1.0\n"
