"""Loading a model from the hub, a mirror, the cache or a folder, and recording which it is."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import (
    hf_hub_download,
    is_offline_mode,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import RevisionNotFoundError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
    Qwen2Config,
)
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from .._errors import UserError
from ..experiment import tiny
from ..locale import Translator
from .devices import is_out_of_memory
from .settings import QWEN, SMALLER_MODEL, TINY, BenchmarkSettings
from .wording import BYTE_TOKENIZER

tr = Translator(__file__)

_SAFETENSORS, _PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"
_CONFIG_AND_TOKENIZER = ("*.json", "*.txt", "*.model", "*.tiktoken")


@dataclass(frozen=True)
class LoadedModel:
    """A model on the CPU, its tokenizer, and the `workload` keys that identify them."""

    model: PreTrainedModel
    encode: Callable[[str], list[int]]
    identity: dict[str, Any]


def qwen_config() -> Qwen2Config:
    shape: dict[str, Any] = {
        "vocab_size": 151_936,
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_hidden_layers": 24,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
        "tie_word_embeddings": True,
        "rms_norm_eps": 1e-6,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    }
    return Qwen2Config(**shape)


def local_config(settings: BenchmarkSettings) -> PretrainedConfig | None:
    """The model's configuration, if it can be had without the network."""
    if settings.model_id == TINY:
        config: PretrainedConfig = tiny.tiny_model().config
    elif settings.folder:
        config = _read_config(settings.folder, settings)
    elif not settings.random_init and (cached := _cached_snapshot(settings)):
        config = _read_config(cached, settings)
    elif settings.model_id == QWEN:
        config = qwen_config()
    else:
        return None
    _require_usable(config, settings)
    return config


def is_offline(settings: BenchmarkSettings) -> bool:
    return settings.local_files_only or is_offline_mode()


def require_cached_if_offline(settings: BenchmarkSettings) -> None:
    is_from_hub = not (settings.built_in or settings.folder)
    if is_from_hub and is_offline(settings) and not _snapshot_with_weights(settings):
        raise _not_cached(settings)


def load_model(settings: BenchmarkSettings) -> LoadedModel:
    return _build(settings) if settings.built_in else _load(settings)


def _build(settings: BenchmarkSettings) -> LoadedModel:
    config = local_config(settings)
    if settings.model_id == TINY:
        model = tiny.tiny_model(settings.seed)
    else:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().numpy().data)
        # `model.to(dtype)` would also round the rotary frequencies, which loading does not.
        parameter.data = parameter.data.to(getattr(torch, settings.dtype))
    identity = {
        "model_id": settings.model_name,
        "requested_revision": None,
        "resolved_commit": None,
        "revision_resolution_source": "built_in",
        "weights_sha256": digest.hexdigest(),
        "tokenizer_class": BYTE_TOKENIZER,
        "pretrained": False,
    }
    return LoadedModel(model, tiny.encode, identity)


def _load(settings: BenchmarkSettings) -> LoadedModel:
    folder = settings.folder
    commit, source, config_folder = (None, "local_folder", folder) if folder else _resolve(settings)
    config = _read_config(config_folder, settings)
    _require_usable(config, settings)
    # transformers can download only from the endpoint that was set when it was imported.
    place = settings.model_id if source == "hub" else str(config_folder)
    options: dict[str, Any] = {
        "revision": commit or "main",
        "local_files_only": source != "hub",
        "trust_remote_code": False,
    }
    try:
        if source == "mirror":
            _download_from_mirror(settings, config_folder)
        tokenizer = AutoTokenizer.from_pretrained(place, **options)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            place, dtype=getattr(torch, settings.dtype), output_loading_info=True, **options
        )
    except Exception as error:  # The hub, tokenizers and safetensors share no error class.
        if is_out_of_memory(error):
            raise
        raise _cannot_load(settings, error) from error
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            tr(
                "{model} has no weights for {name}, which would start out random. "
                "Choose a complete causal language model.",
                model=settings.model_id,
                name=missing[0],
            )
        )
    # Without its files, transformers makes a tokenizer of special tokens and says nothing.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(
            tr("{model} has no tokenizer. Save one beside the weights.", model=settings.model_id)
        )
    identity = {
        "model_id": settings.model_id,
        "requested_revision": None if folder else settings.revision,
        "resolved_commit": commit,
        "revision_resolution_source": source,
        "weights_sha256": folder_digest(folder) if folder else None,
        "tokenizer_class": type(tokenizer).__name__,
        "pretrained": True,
    }
    return LoadedModel(model, lambda text: tokenizer.encode(text, verbose=False), identity)


def _resolve(settings: BenchmarkSettings) -> tuple[str, str, Path]:
    """The revision's commit, the source of that answer, and the commit's folder in the cache."""
    failure: Exception | None = None
    if not is_offline(settings):
        try:
            # Without force_download, a failed request would silently be answered from the cache.
            file = hf_hub_download(
                settings.model_id,
                "config.json",
                revision=settings.revision,
                force_download=True,
                **_mirror_options(settings),
            )
            snapshot = Path(file).parent
            return snapshot.name, "mirror" if settings.endpoint else "hub", snapshot
        except RevisionNotFoundError:
            raise UserError(
                tr(
                    "{model} has no revision {revision!r}. "
                    "Give one of its branches, tags or commits.",
                    model=settings.model_id,
                    revision=settings.revision,
                )
            ) from None
        except Exception as error:  # Which class it is depends on the hub's HTTP client.
            failure = error
    if cached := _snapshot_with_weights(settings):
        return cached.name, "local_cache", cached
    raise (_cannot_load(settings, failure) if failure else _not_cached(settings)) from failure


def _mirror_options(settings: BenchmarkSettings) -> dict[str, Any]:
    # The user's Hugging Face token is not for a third party to see.
    return {"endpoint": settings.endpoint.rstrip("/"), "token": False} if settings.endpoint else {}


def _download_from_mirror(settings: BenchmarkSettings, snapshot: Path) -> None:
    """Fill the commit's folder in the cache. Repositories often hold the weights several times."""
    for weights in (_SAFETENSORS, _PICKLED_WEIGHTS):
        snapshot_download(
            settings.model_id,
            revision=snapshot.name,
            allow_patterns=[*_CONFIG_AND_TOKENIZER, weights],
            ignore_patterns="*/*",
            **_mirror_options(settings),
        )
        if any(snapshot.glob(weights)):
            return


def _snapshot_with_weights(settings: BenchmarkSettings) -> Path | None:
    """An interrupted download leaves config.json in the cache, but no weights."""
    snapshot = _cached_snapshot(settings)
    if snapshot and any([*snapshot.glob("*.safetensors"), *snapshot.glob(_PICKLED_WEIGHTS)]):
        return snapshot
    return None


def _cached_snapshot(settings: BenchmarkSettings) -> Path | None:
    try:
        file = try_to_load_from_cache(settings.model_id, "config.json", revision=settings.revision)
    except ValueError as error:  # A name that the hub does not allow.
        raise _cannot_load(settings, error) from error
    return Path(file).parent if isinstance(file, str) else None


def _read_config(folder: Path, settings: BenchmarkSettings) -> PretrainedConfig:
    if not (folder / "config.json").is_file():
        raise UserError(
            tr(
                "{folder} has no config.json. Give a folder written by save_pretrained.",
                folder=folder,
            )
        )
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # Each configuration class validates in its own way.
        raise UserError(
            tr(
                "cannot read the config.json of {model}: {reason}\n"
                "Choose a model that this version of transformers supports without remote code.",
                model=settings.model_id,
                reason=_first_line(error),
            )
        ) from error


def _require_usable(config: PretrainedConfig, settings: BenchmarkSettings) -> None:
    kind = config.model_type
    # Encoders such as BERT load as causal models, but attend to the tokens that they predict.
    looks_ahead = kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or looks_ahead:
        raise UserError(
            tr(
                "{model} is a {kind} model, not a causal language model. "
                "Choose one such as {example}.",
                model=settings.model_id,
                kind=kind,
                example=SMALLER_MODEL,
            )
        )
    context = getattr(config.get_text_config(), "max_position_embeddings", None)
    if context and 0 < context < settings.seq_len:
        raise UserError(
            tr(
                "{model} takes at most {most} tokens, not {length}. Lower the sequence length.",
                model=settings.model_id,
                most=context,
                length=settings.seq_len,
            )
        )


def folder_digest(folder: Path) -> str:
    """Identifies a folder's model as a commit would: by its files, wherever the folder is."""
    digest = hashlib.sha256()
    for pattern in ("config.json", "*.safetensors", "pytorch_model*.bin", "tokenizer.json"):
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _not_cached(settings: BenchmarkSettings) -> UserError:
    steps = []
    if settings.local_files_only:
        steps.append(
            tr("set LOCAL_FILES_ONLY = False in the notebook or leave out --local-files-only")
        )
    if is_offline_mode():
        steps.append(tr("start Python or the notebook's kernel without HF_HUB_OFFLINE"))
    model = settings.model_id
    if settings.revision != "main":
        model = tr("{model} at {revision}", model=model, revision=settings.revision)
    return UserError(
        tr(
            "{model} is not in the cache, and offline mode is on.\nTo download it, {steps}.",
            model=model,
            steps=tr(", and ").join(steps),
        )
    )


def _cannot_load(settings: BenchmarkSettings, error: BaseException) -> UserError:
    if settings.folder:
        remedy = tr(
            "The folder needs the weights and the tokenizer, as save_pretrained writes them."
        )
    elif is_offline(settings) and isinstance(error, OSError):  # Only some files are cached.
        return _not_cached(settings)
    else:
        smaller = [TINY] if settings.model_id == SMALLER_MODEL else [SMALLER_MODEL, TINY]
        remedy = tr(
            "Check the name, give a folder that holds the model (from ModelScope, for one), "
            "use a mirror (--endpoint URL, or HUB_ENDPOINT in the notebook), "
            "or choose a smaller model ({smaller}).",
            smaller=tr(" or ").join(smaller),
        )
    cause = tr("cannot load {model}: {reason}", model=settings.model_id, reason=_first_line(error))
    return UserError(f"{cause}\n{remedy}")


def _first_line(error: BaseException) -> str:
    # A forced download wraps the reason that it failed.
    reason = error.__cause__ if "Force download" in str(error) and error.__cause__ else error
    return next(iter(str(reason).strip().splitlines()), type(reason).__name__)[:200]
