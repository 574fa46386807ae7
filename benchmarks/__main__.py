"""Rerun the benchmarks and print the table that docs/benchmarks.md holds.

Each `bench_<name>.py` here has a `TITLE`, a docstring that gives its method, and a function
`run(scratch: Path, quick: bool)` that yields a `Result` for each row.
"""

import argparse
import compileall
import dataclasses
import importlib
import json
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import ROOT, Result

HERE = Path(__file__).parent
SAVED = HERE / ".results"
PAGE = ROOT / "docs/benchmarks.md"
MARK = "<!-- The rest of this page is written by `python -m benchmarks --write`. -->"
NAMES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


def run(name: str, quick: bool) -> list[Result]:
    module = importlib.import_module(f"benchmarks.bench_{name}")
    results = []
    with tempfile.TemporaryDirectory(prefix=f"datakiln-{name}-") as scratch:
        for result in module.run(Path(scratch), quick):
            print(f"{name}: {result.what}: {result.measured}", flush=True)
            results.append(result)
    if not quick:
        SAVED.mkdir(exist_ok=True)
        (SAVED / f"{name}.json").write_text(json.dumps([dataclasses.asdict(r) for r in results]))
    return results


def run_apart(name: str, quick: bool) -> list[Result]:
    """In a process of its own, so that its imports and its environment reach no other."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(run, name, quick).result()


def saved(name: str) -> list[Result]:
    path = SAVED / f"{name}.json"
    if not path.exists():
        raise SystemExit(f"{name} has not run in this checkout: python -m benchmarks {name}")
    return [Result(**row) for row in json.loads(path.read_text())]


def section(name: str, results: list[Result]) -> str:
    module = importlib.import_module(f"benchmarks.bench_{name}")
    verdicts = {True: "yes", False: "**no**", None: ""}
    rows = [f"| {r.what} | {r.measured} | {r.target} | {verdicts[r.met]} |" for r in results]
    head = [f"## {module.TITLE}", "", (module.__doc__ or "").strip(), ""]
    return "\n".join([*head, "| what | measured | target | met |", "|---|---|---|---|", *rows, ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; default: all")
    parser.add_argument("--quick", action="store_true", help="small inputs, to try the scripts")
    parser.add_argument("--saved", action="store_true", help="run nothing; use the last results")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark {', '.join(unknown)}")
    compileall.compile_dir(ROOT / "src", quiet=1)  # as the peers' installs have been
    results, failed = {}, []
    for name in arguments.names or NAMES:
        try:
            results[name] = saved(name) if arguments.saved else run_apart(name, arguments.quick)
        except Exception:  # the others take too long to be lost with it
            traceback.print_exc()
            failed.append(name)
    print("\n" + "\n".join(section(name, rows) for name, rows in results.items()))
    if arguments.write:
        write(results)
    if failed:
        raise SystemExit(f"these failed: {', '.join(failed)}")


def write(results: dict[str, list[Result]]) -> None:
    """Replace these benchmarks' sections of the page, and keep the others."""
    head, _, tables = PAGE.read_text().partition(MARK)
    kept = {text.partition("\n")[0]: f"## {text}" for text in tables.split("\n## ")[1:]}
    titles = {name: importlib.import_module(f"benchmarks.bench_{name}").TITLE for name in NAMES}
    sections = [
        section(name, results[name]) if name in results else kept[title]
        for name, title in titles.items()
        if name in results or title in kept
    ]
    PAGE.write_text(f"{head}{MARK}\n\n" + "\n".join(sections))


if __name__ == "__main__":
    main()
