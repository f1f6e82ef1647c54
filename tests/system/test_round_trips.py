"""Full-size models, in dry mode, hardly wait for the server and upload their code once."""

import json
import sys

import pytest

from harness.installation import WORKLOADS

FEW_STEPS, MORE_STEPS = 2, 8


def train_in_turn(build, model, lengths):
    """The statistics of one run for each length, on a server that starts with no images."""
    path = build.scratch / "stats.json"
    program = sys.executable, WORKLOADS / "torch_train.py", model
    with build.serve("count=1,mode=dry") as server:
        for steps in lengths:
            options = "--transport=tcp", f"--stats={path}"
            server.gpurun(*options, *program, f"--steps={steps}").run(timeout=300).check()
            yield json.loads(path.read_text())


@pytest.fixture(scope="module")
def resnet50(build):
    return list(train_in_turn(build, "resnet50", [FEW_STEPS, FEW_STEPS, MORE_STEPS]))


def test_a_steady_step_takes_at_most_two_round_trips(resnet50):
    _, short, long = resnet50

    def per_step(field):
        return (long[field] - short[field]) / (MORE_STEPS - FEW_STEPS)

    assert long["transport"] == "tcp"
    assert per_step("calls") > 5000
    assert per_step("bytes_sent") > 32 * 3 * 224 * 224 * 4 * 0.99
    assert per_step("round_trips") <= 2


def test_a_second_run_uploads_no_image(build):
    first, second = train_in_turn(build, "transformer", [FEW_STEPS, FEW_STEPS])
    assert first["images_uploaded"] > 0
    assert second["images_uploaded"] == 0


def test_a_second_run_of_resnet50_uploads_at_most_what_cudnn_varies(resnet50):
    # Two of the 51 images that ResNet-50 loads are not the same in every run: cuDNN hands over one
    # of several small ones. The server cannot have an image that it has never been offered.
    first, second, _ = resnet50
    assert first["image_bytes_uploaded"] > 50e6
    assert second["images_uploaded"] <= 2
    assert second["image_bytes_uploaded"] < 200e3
