"""Shares fit on the GPU, hold their limits, and come back."""

from __future__ import annotations

import time

from gpu_check.trial import Check, Trial, expect
from harness.installation import DRIVER_SHELL
from harness.process import wait_for

MIB = 1 << 20
# How much of the memory that a share reports as free may be lost to rounding.
ROUNDING = 16 * MIB
TRY_AGAIN_LATER = 75
RETURN_SECONDS = 5


def four_quarters(trial: Trial) -> str:
    (gpu,) = trial.server.listing("gpus", trial.time_left)
    quarter = gpu["memory_bytes"] // 4
    shells = [trial.start(trial.remote("--partial=0.25", *DRIVER_SHELL)) for _ in range(4)]
    shares = trial.measured["shares"] = [trial.ask(shell, "memory") for shell in shells]

    for shell, share in zip(shells, shares):
        total, free = share["total"], share["free"]
        expect(quarter - ROUNDING <= total <= quarter, f"a quarter of {quarter} bytes saw {total}")
        held = share["held"] = trial.ask(shell, f"fill {total}")
        expect(held <= free, f"the cap did not hold: {held} bytes were given, {free} were free")
        expect(held >= free - ROUNDING, f"the share did not fit: it got {held} of {free} bytes")
    trial.measured["leases"] = trial.server.listing("leases", trial.time_left)

    results = {trial.ask(shell, "spin 10 1")["result"] for shell in shells}
    expect(len(results) == 1, f"with memory full, a kernel gave different results: {results}")
    expect(all(trial.ask(shell, "intact") for shell in shells), "a share's data was overwritten")
    fifth = trial.run(trial.remote("--partial=0.25", "--queue-timeout=0", "true"))
    expect(fifth.status == TRY_AGAIN_LATER, f"a fifth quarter was not refused: {fifth.summary()}")
    return f"each of four got {shares[0]['held'] // MIB} of its {quarter // MIB} MiB and no more"


def killed_client(trial: Trial) -> str:
    victim = trial.start(trial.remote(*DRIVER_SHELL))
    free = trial.ask(victim, "memory")["free"]
    trial.ask(victim, f"fill {free * 3 // 4}")
    start = time.monotonic()
    victim.kill()
    wait_for(
        lambda: not trial.server.listing("leases", trial.time_left),
        "the share to return",
        trial.time_left,
    )
    seconds = trial.measured["seconds"] = time.monotonic() - start
    held = trial.ask(trial.start(trial.remote(*DRIVER_SHELL)), f"fill {free}")
    expect(held >= free - ROUNDING, f"the next client got only {held} of {free} bytes")
    found = f"the share and its memory returned in {seconds:.1f} s"
    expect(seconds <= RETURN_SECONDS, f"{found}; at most {RETURN_SECONDS} s is expected")
    return found


CHECKS = [
    Check("shares.four-quarters", four_quarters),
    Check("shares.killed-client", killed_client, time_limit=30),
]
