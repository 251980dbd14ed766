"""Correct answers written differently from the worked ones. The checks must accept them all."""

import math

from update_dynamics.course.variants import answers


@answers("comparable_candidates")
def by_elimination(run: dict) -> list[str]:
    kept = []
    for entry in run["metrics"]:
        if entry["finite_all"] is not True:
            continue
        if "status" in entry and entry["status"] != "completed":
            continue
        try:
            total = entry["loss_start"] + entry["loss_end"] + entry["parameter_delta_norm_median"]
        except TypeError:
            continue
        if abs(total) < math.inf:
            kept.append(entry["name"])
    return kept


@answers("differing_conditions")
def as_a_list_of_tests(a: dict, b: dict, for_cost: bool = False) -> list[str]:
    def differ(*keys: str) -> bool:
        return [a["workload"].get(key) for key in keys] != [b["workload"].get(key) for key in keys]

    def probes(result: dict) -> list[str]:
        return sorted({entry["probe_parameter"] for entry in result["metrics"]})

    undone = {bool(result["workload"].get("warmup_undone")) for result in (a, b)}
    tests = [
        ("hardware", for_cost and a["hardware"] != b["hardware"]),
        ("probe", probes(a) != probes(b)),
        ("warm-up", differ("warmup_steps") or len(undone) == 2),
        ("updates", differ("repeat_steps")),
        ("seed", differ("seed")),
        ("optimizer", differ("optimizer")),
        ("dtype", differ("parameter_dtype")),
        ("inputs", differ("prompts", "batch_size", "seq_len", "tokenizer_class")),
        ("model", differ("resolved_commit") or not b["workload"]["resolved_commit"]),
    ]
    return [name for name, differs in tests if differs]
