"""What the design takes for granted about NVIDIA's driver, tried from end to end."""

from __future__ import annotations

import statistics

from gpu_check.googletest import run_cases
from gpu_check.trial import Check, Skip, Trial, expect
from harness.installation import DRIVER_SHELL

MIB = 1 << 20
BLOCK = 64 * MIB
NEIGHBOURHOOD = 4 * BLOCK

KERNEL_SECONDS = 0.002
LAUNCHES = 200
ROUNDS = 5
ALLOWED_SLOWDOWN = 1.02


def driver_habits(trial: Trial) -> str:
    return run_cases(trial, trial.direct, "driver-assumptions")


def overlaps(address: int, ranges: list[list[int]]) -> bool:
    return any(address < end and start < address + BLOCK for start, end in ranges)


def address_collision(trial: Trial) -> str:
    """When the client already uses the address that the driver picks, the worker gets another."""
    # Steering would keep the driver away from the client's addresses in the first place.
    command = trial.remote(*DRIVER_SHELL).with_env(GPURUN_DISABLE="steering")

    # An undisturbed run shows how far from the first block the driver puts the second.
    control = trial.start(command)
    first, second = (trial.ask(control, f"allocate {BLOCK}") for _ in range(2))
    distance = trial.measured["undisturbed_distance"] = second - first
    control.wait(trial.time_left).check()

    shell = trial.start(command)
    first = trial.ask(shell, f"allocate {BLOCK}")
    occupied = trial.ask(shell, f"occupy {first - NEIGHBOURHOOD} {first + BLOCK + NEIGHBOURHOOD}")
    second = trial.ask(shell, f"allocate {BLOCK}")
    trial.measured.update(first=first, second=second, occupied=occupied)
    expect(not overlaps(second, occupied), f"device memory at {second:#x} overlaps host memory")
    expect(trial.ask(shell, "intact"), "a copy went astray")
    if not overlaps(first + distance, occupied):
        raise Skip("the driver's next address could not be occupied, so nothing collided")
    return f"the block moved from {distance // MIB:+} to {(second - first) // MIB:+} MiB"


def lone_lease(trial: Trial) -> str:
    """Alone and uncapped, a quarter share does GPU-bound work as fast as a direct run."""
    shells = {
        "direct": trial.start(trial.direct(*DRIVER_SHELL)),
        "gpurun": trial.start(trial.remote("--partial=0.25", *DRIVER_SHELL)),
    }
    trial.ask(shells["gpurun"], "memory")  # Its start-up must not disturb the calibration.
    iterations = 1024
    while trial.ask(shells["direct"], f"spin {iterations} 4")["seconds"] < 4 * KERNEL_SECONDS:
        iterations *= 2

    seconds: dict[str, list[float]] = {way: [] for way in shells}
    trial.measured.update(iterations=iterations, launches=LAUNCHES, seconds=seconds)
    results = set()
    for _ in range(ROUNDS):
        for way, shell in shells.items():
            answer = trial.ask(shell, f"spin {iterations} {LAUNCHES}")
            seconds[way].append(answer["seconds"])
            results.add(answer["result"])
    expect(len(results) == 1, f"the results differ: {results}")

    ratio = statistics.median(seconds["gpurun"]) / statistics.median(seconds["direct"])
    found = f"took {ratio:.3f} times as long as direct"
    if trial.softgpu:
        raise Skip(f"{found}, but softgpu's speed is that of a shared CPU")
    expect(ratio <= ALLOWED_SLOWDOWN, f"{found}; at most {ALLOWED_SLOWDOWN} is expected")
    return found


CHECKS = [
    Check("assumptions.driver-habits", driver_habits),
    Check("assumptions.address-collision", address_collision, time_limit=30),
    Check("assumptions.lone-lease", lone_lease, time_limit=40),
]
