"""Whether this machine can do what a profile needs, and if not, how to fix that."""

import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from packaging.version import Version

from .._errors import UserError
from ..locale import Translator
from .settings import require_choice

tr = Translator(__file__)

BASE_CPU, TRAIN_CPU, TRAIN_CUDA = "BASE-CPU", "TRAIN-CPU", "TRAIN-CUDA-MECHANISM"
FLOORS = {"torch": "2.10", "transformers": "5.15"}

_TRAINING = ("torch", "transformers", "matplotlib")
# No front end such as JupyterLab: hosted notebooks and editors bring their own.
_NOTEBOOKS = ("pytest", "ipykernel", "nbformat", "jupytext")
_PACKAGES = {BASE_CPU: _TRAINING + _NOTEBOOKS, TRAIN_CPU: _TRAINING, TRAIN_CUDA: _TRAINING}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


def check_profile(profile: str, cuda_device: str = "cuda") -> list[Check]:
    """Check the packages and, once they are there, take a real update. Downloads nothing."""
    require_choice(tr("the profile"), profile, _PACKAGES)
    python = tr("{version} at {path}", version=platform.python_version(), path=sys.executable)
    checks = [Check("python", True, python)]
    checks += map(_package, _PACKAGES[profile])
    for name, run_check in _practical_checks(profile, cuda_device):
        if not all(check.ok for check in checks if check.name not in _NOTEBOOKS):
            break
        try:
            checks.append(run_check())
        except Exception as error:  # A broken installation can raise anything.
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            fix = tr("reinstall torch and transformers, as builds that suit this machine")
            checks.append(Check(name, False, reason, fix))
    return checks


def require_cuda(device: str) -> None:
    """Refuse to go on unless the profile TRAIN-CUDA-MECHANISM is ok on this device."""
    if missing := _missing_gpu(device):
        raise UserError(
            tr(
                "no GPU was found: {detail}.\nTo fix it, {fix}.",
                detail=missing.detail,
                fix=missing.fix,
            )
        )
    for check in check_profile(TRAIN_CUDA, device):
        if not check.ok:
            raise UserError(
                tr(
                    "cannot run on {device} ({name}: {detail}).\nTo fix it, {fix}.",
                    device=device,
                    name=check.name,
                    detail=check.detail,
                    fix=check.fix,
                )
            )


def _practical_checks(profile: str, cuda_device: str) -> Iterator[tuple[str, Callable[[], Check]]]:
    if profile == BASE_CPU:
        yield "autograd", _autograd
    elif profile == TRAIN_CPU:
        yield "update", partial(_update, "cpu")
    else:
        yield "cuda", partial(_cuda, cuda_device)
        yield "update", partial(_update, cuda_device)


def _package(name: str) -> Check:
    floor = FLOORS.get(name)
    requirement = f'"{name}>={floor}"' if floor else name
    fix = tr("run: python -m pip install {requirement}", requirement=requirement)
    try:
        installed = version(name)
    except PackageNotFoundError:
        return Check(name, False, tr("not installed"), fix)
    # Only the release numbers count, so that a vendor's 2.10.0a0 build passes for 2.10.
    if floor and Version(installed).release < Version(floor).release:
        detail = tr("{installed} is older than {floor}", installed=installed, floor=floor)
        return Check(name, False, detail, fix)
    return Check(name, True, installed)


def _autograd() -> Check:
    import torch

    x = torch.tensor(3.0, requires_grad=True)
    (slope,) = torch.autograd.grad(x * x, x)
    if slope.item() != 6:
        raise ArithmeticError(tr("the slope of x*x at 3 came out as {slope}", slope=slope.item()))
    return Check("autograd", True, tr("took a gradient on the CPU"))


def _missing_gpu(device: str) -> Check | None:
    import torch

    if not torch.backends.cuda.is_built():
        fix = _gpu_remedies(tr("install a CUDA build of torch"))
        detail = tr("torch {version} was built without CUDA", version=torch.__version__)
        return Check("cuda", False, detail, fix)
    if not torch.cuda.is_available():
        fix = _gpu_remedies(tr("check nvidia-smi and CUDA_VISIBLE_DEVICES"))
        return Check("cuda", False, tr("torch sees no CUDA device"), fix)
    if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
        fix = tr("choose a device from cuda:0 to cuda:{last}", last=count - 1)
        return Check("cuda", False, tr("there is no {device}", device=device), fix)
    return None


def _gpu_remedies(on_own_machine: str) -> str:
    return tr(
        "choose a GPU in Colab (Runtime > Change runtime type), Kaggle (Settings > Accelerator) "
        "or ModelScope (start a GPU instance); with your own NVIDIA GPU, {remedy}; "
        'or run on the CPU: --device cpu, or RUN_MODE = "real_cpu" in the notebook',
        remedy=on_own_machine,
    )


def _cuda(device: str) -> Check:
    import torch

    if missing := _missing_gpu(device):
        return missing
    free, total = (size / 2**30 for size in torch.cuda.mem_get_info(device))
    name = torch.cuda.get_device_name(device)
    detail = tr("{name}, {free:.1f} of {total:.1f} GiB free", name=name, free=free, total=total)
    return Check("cuda", True, detail)


def _update(device: str) -> Check:
    import torch

    from ..experiment.tiny import text_batch, tiny_model
    from ..monitor import UpdateMonitor
    from .devices import measured_cost

    model: torch.nn.Module = tiny_model()
    model.to(device)
    batch = {name: tensor.to(device) for name, tensor in text_batch(["one update"]).items()}
    monitor = UpdateMonitor(model, torch.optim.SGD(model.parameters(), lr=0.1), max_norm=1.0)
    with measured_cost(torch.device(device)):
        loss = model(**batch).loss
        loss.backward()
        record = monitor.step(loss)
    if not (record.finite and record.parameter_delta_norm):
        raise ArithmeticError(tr("a trial update ended as {state}", state=record.state))
    detail = tr("measured one update of a small Llama on {device}", device=device)
    return Check("update", True, detail)
