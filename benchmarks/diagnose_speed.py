"""Time `update-dynamics diagnose` on long logs, beside parsing them with the standard library.

    python benchmarks/diagnose_speed.py [--rows N] [--out FILE]

The logs are generated curves with one spike, in the monitor's format and as a CSV export.
Each timing is a whole process, start-up included. Peak memory needs Linux or macOS.
"""

import argparse
import json
import math
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from update_dynamics._storage import write_json
from update_dynamics.monitor.log import LOG_SCHEMA
from update_dynamics.monitor.record import UpdateRecord

PARSE_ONLY = {
    "jsonl": "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)",
    "csv": "import csv, sys\nfor row in csv.DictReader(open(sys.argv[1])): "
    "list(map(float, row.values()))",
}


def write_logs(folder: Path, rows: int) -> None:
    draw = random.Random(0)
    with (folder / "log.jsonl").open("w") as lines, (folder / "log.csv").open("w") as table:
        table.write("step,loss,grad_norm,learning_rate\n")
        for step in range(1, rows + 1):
            loss = 2 + 8 * step**-0.3 + draw.gauss(0, 0.05) + 5 * (step == rows // 2)
            norm = draw.lognormvariate(0, 0.2)
            rate = 3e-4 * (1.1 + math.cos(math.pi * step / rows)) / 2
            record = UpdateRecord(
                attempt=step,
                step=step,
                applied=True,
                finite=True,
                loss=loss,
                learning_rate=rate,
                valid_targets=4096,
                gradient_norm=norm,
                max_norm=1.0,
                clip_scale=min(1.0, 1 / norm),
                parameter_delta_norm=600 * rate,
                parameter_norm=300 + draw.random(),
                update_ratio=2 * rate,
                unmoved_fraction=draw.random() / 100,
                state="observe_with_evaluation",
                next_check="Measure the loss on data that was not trained on.",
            )
            stamp = {"schema_version": LOG_SCHEMA, "run": "0123456789ab"}
            lines.write(json.dumps(stamp | record.as_dict()) + "\n")
            table.write(f"{step},{loss},{norm},{rate}\n")


def timed(*arguments: object) -> tuple[float, float, bytes]:
    """Seconds, peak MiB and output of one Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, peak, output


def measure(log: Path, rows: int) -> dict[str, float]:
    command = ["-m", "update_dynamics", "diagnose", log, "--json"]
    seconds, peak, output = timed(*command)
    found = [(finding["kind"], finding["first_step"]) for finding in json.loads(output)["findings"]]
    if found != [("loss_spike", rows // 2)]:
        raise SystemExit(f"expected the one spike in {log.name}, found {found}")
    parse_only = timed("-c", PARSE_ONLY[log.suffix[1:]], log)[0]
    figures = {
        "file_mib": log.stat().st_size / 2**20,
        "seconds": seconds,
        "seconds_with_html": timed(*command, "--html", log.with_suffix(".html"))[0],
        "peak_mib": peak,
        "parse_only_seconds": parse_only,
        "ratio_to_parse_only": seconds / parse_only,
    }
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_logs(Path(folder), options.rows)
        formats = {kind: measure(Path(folder, f"log.{kind}"), options.rows) for kind in PARSE_ONLY}
    result = {
        "schema_version": "update-dynamics-diagnose-speed/v1",
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "rows": options.rows,
        "formats": formats,
    }
    print(json.dumps(result, indent=2))
    if options.out:
        write_json(options.out, result)


if __name__ == "__main__":
    main()
