"""Client and server work from separate network namespaces."""

import sys

import namespaces
from harness.installation import WORKLOADS


def test_training_across_a_link(build):
    program = sys.executable, WORKLOADS / "torch_train.py", "small-conv", "--steps=2"
    with (
        namespaces.two_hosts(build) as (near, far),
        build.serve("count=1,mode=execute", host=far.address, wrapper=far.wrapper) as server,
    ):
        outcome = server.gpurun("--partial=0.25", *program).under(*near.wrapper).run(300).check()
    (job,) = outcome.records()
    first, second = job["results"]
    assert 0 < second < first < 3
