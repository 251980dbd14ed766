"""Imports only what the CUDA tests may rely on: torch and pytest."""

import os

import pytest

from update_dynamics.locale import ENGLISH, set_language

if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers that each start a thread a core spend their time waiting for one another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def english_again():
    """A notebook's set-up cell, or a command that a test runs in this process, may change it."""
    yield
    set_language(ENGLISH)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
