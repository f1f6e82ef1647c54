"""Measures programs directly and through gpurun, side by side."""
