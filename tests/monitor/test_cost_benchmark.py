"""The benchmark script, on a model small enough for a test."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest
import torch

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "monitor_cost.py"


@pytest.mark.slow
def test_the_benchmark_runs_without_a_download(tmp_path, monkeypatch):
    specification = importlib.util.spec_from_file_location("monitor_cost", SCRIPT)
    specification.loader.exec_module(script := importlib.util.module_from_spec(specification))
    with torch.device("meta"):
        model = script.load_model(torch.device("meta"), random_weights=True)
    assert model.num_parameters() == 134_515_008  # SmolLM2-135M

    script.SHAPE |= {"vocab_size": 4096, "hidden_size": 72, "num_hidden_layers": 1}
    script.BATCH = (1, 8)
    out = tmp_path / "cost.json"
    monkeypatch.setattr(sys, "argv", ["", "--random-weights", "--rounds=10", f"--out={out}"])
    script.main()
    result = json.loads(out.read_text())
    assert [loop["update_ms"] > 0 for loop in result["time"]["loops"].values()] == [True] * 5
    peaks = result["peak_update_mib"]["AdamW"]
    assert peaks["bare"] < result["weights_mib"] <= peaks["clone_and_subtract"]
