"""Runs programs directly and through gpurun, for the system tests, the benchmarks and gpu-check.

Needs only the standard library of Python 3.8.
"""
