"""Prints Ferrocute's figures beside its peers' from one run. docs/benchmarks.md has the methods."""

import argparse
import json
import os
import platform
import re
import tempfile
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import attention
import cpu
import gemms
import gpu
import row_kernels
import same_source
import torch_op
from harness import HERE, Bench, Row, Skip, gpu_name

ON_GPU = [
    gemms.gemm,
    gemms.hopper,
    row_kernels.rows,
    attention.attention,
    same_source.same_source,
    gpu.call,
    gpu.jit,
    torch_op.op,
]
ON_CPU = [cpu.engine, cpu.simulator, cpu.compiling, cpu.importing, cpu.scaling]
PARTS = {part.__name__: part for part in ON_GPU + ON_CPU}
COLUMNS = "{:<52} {:>9} {:<8} {:>9} {:<18} {:>6}"


def machine() -> dict[str, object]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {
        "gpu": gpu_name(),
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
    }
    for package in ["torch", "apache-tvm-ffi"]:
        facts[package] = next((it.version for it in metadata.distributions(name=package)), None)
    return facts


def line(row: Row) -> str:
    ours, theirs = (
        f"{figure:.4g}" if figure is not None else "" for figure in [row.ours, row.theirs]
    )
    ratio = "" if row.ratio is None else f"{row.ratio:.3f}"
    return COLUMNS.format(row.what, ours, row.unit, theirs, row.peer or "", ratio).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--json", type=Path, help="write the JSON here, not after the table")
    parser.add_argument("--quick", action="store_true", help="one round, to see that it works")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"no such part: {', '.join(unknown)}")
    prebuilt = Path(os.environ.get("FERROCUTE_PREBUILT") or HERE.parent / "build/release")
    if not (prebuilt / "bench_engine").exists():
        parser.error(f"{prebuilt} has no bench_engine: run `make bench`, or set FERROCUTE_PREBUILT")

    facts, rows, skipped = machine(), [], {}
    print(", ".join(f"{key}: {value or 'none'}" for key, value in facts.items()), end="\n\n")
    print(COLUMNS.format("", "ours", "", "peer's", "", "ratio"), flush=True)
    with tempfile.TemporaryDirectory(prefix="ferrocute-bench-") as scratch:
        os.environ["FERROCUTE_CACHE_DIR"] = f"{scratch}/cache"
        bench = Bench(prebuilt.resolve(), Path(scratch), options.quick)
        for name in options.parts or PARTS:
            try:
                for row in PARTS[name](bench):
                    print(line(row), flush=True)
                    rows.append({"part": name, **asdict(row), "ratio": row.ratio})
            except Skip as reason:
                print(f"{name}: skipped, {reason}", flush=True)
                skipped[name] = str(reason)

    report = {"machine": facts, "rows": rows, "skipped": skipped}
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")
        print(f"\nwrote {options.json}")
    else:
        print(f"\n{json.dumps(report)}")


if __name__ == "__main__":
    main()
