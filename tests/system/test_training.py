"""Unmodified PyTorch gives the same numbers through gpurun as directly, and as on the CPU."""

import re
import sys
from dataclasses import dataclass

import pytest

from harness.installation import WORKLOADS
from harness.process import Outcome

DEVICE = "count=1,memory=4GiB,mode=execute"
TIMEOUT = 600
SMALL_MODELS = ["small-conv", "small-transformer"]


@dataclass
class Runs:
    cpu: Outcome
    direct: Outcome
    remote: Outcome
    direct_record: list[str]
    remote_record: list[str]


def run_three_ways(build, folder, *argv):
    argv = sys.executable, *argv
    direct_record, remote_record = folder / "direct", folder / "remote"
    direct = build.direct(*argv, softgpu=DEVICE).with_env(SOFTGPU_RECORD=direct_record)
    with (
        build.serve(DEVICE, wrapper=["env", f"SOFTGPU_RECORD={remote_record}"]) as server,
        server.gpurun("--partial=0.25", *argv).start() as remote,
    ):
        return Runs(
            cpu=build.command(*argv, "--device=cpu").run(TIMEOUT).check(),
            direct=direct.run(TIMEOUT).check(),
            remote=remote.wait(TIMEOUT).check(),
            direct_record=direct_record.read_text().splitlines(),
            remote_record=remote_record.read_text().splitlines(),
        )


@pytest.fixture(scope="module")
def example(build, checkout, tmp_path_factory):
    return run_three_ways(build, tmp_path_factory.mktemp("example"), checkout / "examples/train.py")


@pytest.fixture(scope="module")
def small_models(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return run_three_ways(build, folder, WORKLOADS / "torch_train.py", *SMALL_MODELS)


def epoch_losses(outcome):
    return [float(loss) for loss in re.findall(r"loss (\S+)", outcome.stdout)]


def test_example_learns_on_a_quarter(example):
    losses = epoch_losses(example.remote)
    assert losses[-1] < losses[0] / 10
    assert float(re.search(r"accuracy: (\S+)%", example.remote.stdout)[1]) > 90
    assert "with 1024 MiB" in example.remote.stdout


def test_example_matches_direct_and_cpu(example):
    assert epoch_losses(example.remote) == epoch_losses(example.direct)
    assert epoch_losses(example.remote) == pytest.approx(epoch_losses(example.cpu), rel=1e-4)


@pytest.mark.parametrize("model", SMALL_MODELS)
def test_small_model_matches_direct_and_cpu(small_models, model):
    cpu, direct, remote = (
        next(job["results"] for job in outcome.records() if job["job"] == model)
        for outcome in (small_models.cpu, small_models.direct, small_models.remote)
    )
    assert remote[-1] < remote[0]
    assert remote == direct
    assert remote == pytest.approx(cpu, rel=1e-4)


@pytest.mark.parametrize("name", ["example", "small_models"])
def test_the_same_work_reaches_the_device(request, name):
    runs = request.getfixturevalue(name)
    assert len(runs.direct_record) > 100
    assert runs.remote_record == runs.direct_record


def test_corners_of_pytorch_on_two_gpus_with_expandable_segments(build):
    with build.serve("count=2") as server:
        command = server.gpurun("--num-gpus=2", sys.executable, WORKLOADS / "torch_tour.py")
        outcome = command.with_env(PYTORCH_ALLOC_CONF="expandable_segments:True").run(TIMEOUT)
    assert {job["job"]: job["results"][-1] for job in outcome.check().records()} == {
        "fft": pytest.approx(548.439),  # This and the last are the CPU's.
        "loader_with_forked_workers": 510,
        "side_stream": 1020,
        "last_gpu": 766,
        "half_precision": pytest.approx(16596.25, rel=1e-3),
    }
