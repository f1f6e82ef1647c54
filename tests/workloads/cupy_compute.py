"""Runs cuBLAS, cuFFT and kernels compiled at run time, with CuPy."""

import cupy
import numpy

import job


def main() -> None:
    random = numpy.random.default_rng(0)

    def step() -> float:
        matrix = cupy.asarray(random.random((256, 256), dtype="float32"))
        return float(cupy.log1p(cupy.abs(cupy.fft.rfft(matrix @ matrix.T))).mean())

    job.run("cupy-spectrum", step, steps=20)


if __name__ == "__main__":
    main()
