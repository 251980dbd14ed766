"""A real Trainer on the tiny model. As a script under torchrun, it trains with the monitor."""

import sys
from pathlib import Path

from transformers import Trainer, TrainingArguments

from update_dynamics.experiment.tiny import text_batch, tiny_model
from update_dynamics.monitor import monitor_trainer

TEXTS = [f"line {number} " + "word " * (number * 5 % 7) for number in range(16)]


def new_trainer(folder, **changes):
    settings = {
        "max_steps": 4,
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "learning_rate": 1e-2,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "use_cpu": True,
        "disable_tqdm": True,
        "remove_unused_columns": False,
    }
    return Trainer(
        tiny_model(attention_dropout=0.1),
        TrainingArguments(str(folder), **settings | changes),
        data_collator=text_batch,
        train_dataset=TEXTS,
        eval_dataset=TEXTS[:2],
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    trainer = new_trainer(folder, max_steps=2)
    monitor_trainer(trainer, folder / "run.jsonl")
    trainer.train()
    trainer.save_state()
