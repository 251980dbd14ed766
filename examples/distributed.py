"""Train a small Llama on several processes, with one log for all of them.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py --strategy ddp
    torchrun --standalone --nproc-per-node 2 examples/distributed.py --strategy fsdp2

It uses a GPU for each process if there are enough of them, and otherwise the CPU.
"""

import argparse
import os
import random
import sys
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from update_dynamics import UpdateMonitor, count_valid_targets
from update_dynamics.experiment.tiny import text_batch, tiny_model

WORDS = ["a", "large", "gradient", "is", "not", "always", "one", "long", "update"]
MICRO_BATCHES = 2


def micro_batch(step: int, rank: int, index: int) -> dict[str, Tensor]:
    """Two lines of uneven length. About one micro-batch in four has no valid target."""
    draw = random.Random(f"{step} {rank} {index}")
    batch = text_batch([" ".join(draw.choices(WORDS, k=draw.randint(1, 12))) for _ in range(2)])
    if draw.random() < 0.25:
        batch["labels"].fill_(-100)
    return batch


def pick_device() -> torch.device:
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return torch.device("cuda", torch.cuda.current_device())


def parallel_model(strategy: str, device: torch.device) -> nn.Module:
    model = tiny_model().to(device)
    if strategy == "ddp":
        return DistributedDataParallel(model)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for block in model.model.layers:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def exchange(model: nn.Module, is_last: bool) -> AbstractContextManager[None]:
    """DDP needs to average the gradients only in an update's last micro-batch."""
    if isinstance(model, DistributedDataParallel) and not is_last:
        return model.no_sync()
    return nullcontext()


def train(options: argparse.Namespace, device: torch.device) -> None:
    model = parallel_model(options.strategy, device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    monitor = UpdateMonitor(model, optimizer, max_norm=1.0, log=options.out)
    for step in range(options.steps):
        # Every rank runs every micro-batch, also one without targets.
        for index in range(MICRO_BATCHES):
            batch = micro_batch(step, dist.get_rank(), index)
            count = count_valid_targets(batch["labels"])
            with exchange(model, is_last=index == MICRO_BATCHES - 1):
                loss = model(**{key: value.to(device) for key, value in batch.items()}).loss
                monitor.backward(loss, valid_targets=count)
        record = monitor.step()
        if dist.get_rank() == 0 and record.applied:
            print(
                f"step {record.step}: {record.valid_targets} targets, loss {record.loss:.3f}, "
                f"gradient norm {record.gradient_norm:.3f}, "
                f"change {record.parameter_delta_norm:.3f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--strategy", choices=["ddp", "fsdp2"], default="ddp")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--out", default="run.jsonl", help="the log")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this script with torchrun --standalone --nproc-per-node 2")
    device = pick_device()
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        train(options, device)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
    # On a busy machine, a gloo thread can abort a finished rank while Python shuts down.
    sys.stdout.flush()
    os._exit(0)
