"""Which fixed conditions differ between two results, and so what may be compared."""

from dataclasses import dataclass
from typing import Any

from ..locale import ENGLISH, Translator, translatable, using_language
from .results import Result
from .wording import translate_written

tr = Translator(__file__)

# Conditions, and what they affect, are data: they are translated only where they are shown.
MODEL = translatable("model")
HARDWARE, HELD_OUT_TEXT = translatable("hardware"), translatable("held-out text")
EVERYTHING = "everything"
_AFFECTS = {HARDWARE: translatable("time and memory"), HELD_OUT_TEXT: translatable("held-out loss")}


@dataclass(frozen=True)
class Difference:
    """A condition that is not known to be the same, with the keys and values that show it."""

    condition: str
    values: dict[str, tuple[Any, Any]]

    @property
    def affects(self) -> str:
        return _AFFECTS.get(self.condition, EVERYTHING)


def compare_conditions(first: Result, second: Result) -> list[Difference]:
    """Every condition that differs. With none, the candidates alone explain any gap."""
    differences = []
    if not _same_model(first["workload"], second["workload"]):
        with using_language(ENGLISH):
            differences.append(Difference(MODEL, _model_names(first, second)))
    ours, theirs = _conditions(first), _conditions(second)
    for condition in ours:
        pairs = {
            key: (ours[condition].get(key), theirs[condition].get(key))
            for key in ours[condition] | theirs[condition]
        }
        if unequal := {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}:
            differences.append(Difference(condition, unequal))
    return differences


def shown_values(
    difference: Difference, first: Result, second: Result
) -> dict[str, tuple[Any, Any]]:
    """The values of a difference between these results, with models named for a reader."""
    return _model_names(first, second) if difference.condition == MODEL else difference.values


def model_name(workload: dict[str, Any]) -> str:
    model = translate_written(workload["model_id"])
    if commit := workload["resolved_commit"]:
        return tr("{model} at {commit}", model=model, commit=commit[:12])
    if digest := workload.get("weights_sha256"):
        return tr("{model} (sha256 {digest})", model=model, digest=digest[:12])
    return tr("{model} at an unknown commit", model=model)


def _model_names(first: Result, second: Result) -> dict[str, tuple[str, str]]:
    return {"model": (model_name(first["workload"]), model_name(second["workload"]))}


def _same_model(first: dict[str, Any], second: dict[str, Any]) -> bool:
    # A name proves nothing: a branch moves, and a folder can be overwritten.
    keys = ("resolved_commit", "weights_sha256")
    return any(first.get(key) and first[key] == second.get(key) for key in keys)


def _conditions(result: Result) -> dict[str, dict[str, Any]]:
    workload = {"warmup_undone": False} | result["workload"]

    def keys(*names: str) -> dict[str, Any]:
        return {name: workload.get(name) for name in names}

    probes = {metrics["probe_parameter"] for metrics in result["metrics"]} - {None}
    return {
        translatable("inputs"): keys("prompts", "batch_size", "seq_len", "tokenizer_class"),
        translatable("dtype"): {
            "parameter_dtype": workload["parameter_dtype"].removeprefix("torch.")
        },
        translatable("optimizer"): keys("optimizer"),
        translatable("seed"): keys("seed"),
        translatable("updates"): keys("repeat_steps"),
        translatable("warm-up"): keys("warmup_steps", "warmup_undone"),
        translatable("probe"): {"probe_parameter": ", ".join(sorted(probes))},
        HELD_OUT_TEXT: keys("held_out_sha256"),
        HARDWARE: result["hardware"],
    }
