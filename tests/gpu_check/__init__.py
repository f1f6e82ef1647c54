"""gpu-check: tests gpurun against the real driver of the machine it runs on."""
