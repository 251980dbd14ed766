"""Imports only what the CUDA tests may rely on: torch and pytest."""

import os

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers that each start a thread a core spend their time waiting for one another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
