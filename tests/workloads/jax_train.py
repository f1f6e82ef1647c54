"""Fits a two-layer network with JAX. The results are the losses."""

from __future__ import annotations

import jax
import numpy

import job


def loss(weights: list[jax.Array], inputs: jax.Array, targets: jax.Array) -> jax.Array:
    return ((jax.nn.relu(inputs @ weights[0]) @ weights[1] - targets) ** 2).mean()


def main() -> None:
    gpu = jax.devices("gpu")[0]  # Asking by name rules out JAX's silent use of the CPU.
    random = numpy.random.default_rng(0)
    inputs, targets, *weights = (
        jax.device_put(random.normal(0, 0.1, shape).astype("float32"), gpu)
        for shape in [(64, 256), (64, 10), (256, 128), (128, 10)]
    )
    loss_and_gradients = jax.jit(jax.value_and_grad(loss))

    def step() -> float:
        value, gradients = loss_and_gradients(weights, inputs, targets)
        weights[:] = [weight - 0.5 * slope for weight, slope in zip(weights, gradients)]
        return float(value)

    job.run("jax-mlp", step, steps=20)


if __name__ == "__main__":
    main()
