"""The processes that train one model together."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .._errors import UserError
from ..core.shards import is_distributed


class Ranks:
    """Adds up numbers over the data-parallel ranks, or over the one process if there are none.

    The numbers are already on the host and travel over gloo, so no exchange waits for a GPU.
    """

    def __init__(self, model: nn.Module, group: Any = None) -> None:
        # After a forward pass alone, FSDP2's root module shows whole parameters and no shards.
        self.sharded = hasattr(model, "reshard") or any(map(is_distributed, model.parameters()))
        if group is None and dist.is_available() and dist.is_initialized():
            group = _group_of(model, self.sharded)
        self.wrapped = group is not None
        self.size: int = group.size() if self.wrapped else 1
        self.is_first = not self.wrapped or group.rank() == 0
        self._group = _host_group(group) if self.size > 1 else None

    def sum(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, "SUM")

    def max(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, "MAX")

    def _reduce(self, values: Sequence[float], operation: str) -> list[float]:
        if self._group is None:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64, device="cpu")
        dist.all_reduce(shared, getattr(dist.ReduceOp, operation), group=self._group)
        return shared.tolist()


def _group_of(model: nn.Module, sharded: bool) -> Any:
    for module in model.modules():
        if isinstance(module, DistributedDataParallel):
            return module.process_group
        if type(module).__name__ == "FullyShardedDataParallel":
            raise UserError(
                "FullyShardedDataParallel hides its shards from the monitor: use fully_shard."
            )
    if sharded:
        return dist.group.WORLD
    if dist.get_world_size() > 1:
        warnings.warn(
            "The model is neither a DistributedDataParallel nor sharded, so this rank is monitored "
            "alone. If the ranks train together, pass the wrapped model or `process_group`.",
            stacklevel=1,
        )
    return None


def _host_group(group: Any) -> Any:
    if "gloo" in dist.get_backend(group):
        return group
    ranks = dist.get_process_group_ranks(group)
    is_subgroup = len(ranks) < dist.get_world_size()
    return dist.new_group(ranks, backend="gloo", use_local_synchronization=is_subgroup)
