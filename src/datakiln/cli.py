"""The `datakiln` command."""

import argparse
import os
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from datakiln.core.errors import KilnError, without_controls
from datakiln.core.packaged import SNAKEFILE

_CONFIG = Path("config.yaml")


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if words[:1] == ["build"] and words[1:] not in (["-h"], ["--help"]):
        _build(words[1:])
    arguments = _parser().parse_args(words)
    try:
        print(without_controls(arguments.run(arguments)))
    except KilnError as error:
        print(without_controls(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        return 1
    except OSError as error:
        print(f"{error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    """Each command's `run` gives the text to print."""
    parser = argparse.ArgumentParser(prog="datakiln", description="make for ML datasets")
    parser.add_argument("--version", action="version", version=f"datakiln {version('datakiln')}")
    commands = parser.add_subparsers(required=True, metavar="command")
    init = commands.add_parser("init", help="write a config.yaml for your data, or a starter")
    init.add_argument("path", nargs="?", help="the folder, archive or file that holds the data")
    init.set_defaults(run=_init)
    build = commands.add_parser(
        "build",
        help="build what is missing or stale",
        usage="datakiln build [targets] [Snakemake flags]",
        epilog="Any flag of Snakemake works, as in --dry-run, --cores 4 or --profile slurm.",
    )
    build.add_argument(
        "targets",
        nargs="*",
        help="all (the default), all_figures, <dataset>, <dataset>_<split>, fetch, "
        "fetch_<dataset>, report, verify, or the path of a figure or a split",
    )
    status = commands.add_parser("status", help="say what is fresh, stale (and why) or missing")
    status.add_argument("targets", nargs="*", help="default: every dataset")
    status.set_defaults(run=_status)
    verify = commands.add_parser("verify", help="hash every shard, and fail on damage")
    verify.add_argument(
        "folder", nargs="?", help="a folder, or an address in a bucket; default: output_dir"
    )
    verify.set_defaults(run=_verify)
    clean = commands.add_parser("clean", help="remove what was built for a dataset")
    clean.add_argument("dataset")
    clean.set_defaults(run=_clean)
    for command in (status, verify, clean):
        command.add_argument("--configfile", type=Path, default=_CONFIG)
    diff = commands.add_parser("diff", help="say what changed between two builds of a dataset")
    diff.add_argument("old", help="a dataset's folder, or its address in a bucket")
    diff.add_argument("new")
    diff.add_argument("--names", action="store_true", help="list each sample that changed")
    diff.set_defaults(run=_diff)
    copy = commands.add_parser("copy", help="keep or ship a version of a dataset")
    copy.add_argument(
        "source", metavar="from", help="a dataset's folder, or its address in a bucket"
    )
    copy.add_argument("to")
    copy.set_defaults(run=_copy)
    schema = commands.add_parser("schema", help="print the config's JSON Schema, for editors")
    schema.set_defaults(run=_schema)
    return parser


def _init(arguments: argparse.Namespace) -> str:
    if arguments.path is None:
        _write_config(Path(__file__).with_name("starter.yaml").read_text("utf-8"), "")
        return f"Wrote {_CONFIG}. Next: datakiln build all_figures"
    from datakiln.config.init import config_for

    text, what = config_for(arguments.path)
    _write_config(text, f" For {what}, add this to it:\n\n{text}")
    return f"Found {what}, and wrote {_CONFIG}:\n\n{text}\nNext: datakiln build"


def _write_config(text: str, otherwise: str) -> None:
    try:
        with _CONFIG.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise KilnError(f"{_CONFIG} is already here, and was left as it is.{otherwise}") from None


def _build(words: list[str]) -> NoReturn:
    """Become Snakemake, so that signals and the exit status are its own."""
    from datakiln.workflow.profiles import with_profiles

    command = [sys.executable, "-P", "-m", "snakemake", f"--snakefile={SNAKEFILE}"]
    os.execv(sys.executable, [*command, *with_profiles(words)])


def _status(arguments: argparse.Namespace) -> str:
    from datakiln.config import load_config
    from datakiln.workflow.status import status_rows

    rows = list(status_rows(load_config([arguments.configfile]), arguments.targets))
    lines = [f"{state:8}{output}" + (f"  ({why})" if why else "") for state, output, why in rows]
    counts = Counter(state for state, _, _ in rows)
    totals = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    return "\n".join([*lines, totals or "Nothing declared."])


def _verify(arguments: argparse.Namespace) -> str:
    from datakiln.config import load_config
    from datakiln.pipeline.verify import verify
    from datakiln.reader.buckets import locate

    return verify(locate(arguments.folder or load_config([arguments.configfile]).folders.output))


def _clean(arguments: argparse.Namespace) -> str:
    from datakiln.config import load_config
    from datakiln.workflow.clean import clean

    return clean(load_config([arguments.configfile]), arguments.dataset)


def _diff(arguments: argparse.Namespace) -> str:
    from datakiln.pipeline.diff import diff

    return "\n".join(diff(arguments.old, arguments.new, arguments.names))


def _copy(arguments: argparse.Namespace) -> str:
    from datakiln.reader.copier import copy

    return copy(arguments.source, arguments.to)


def _schema(_: argparse.Namespace) -> str:
    from datakiln.config.json_schema import config_schema

    return config_schema().removesuffix("\n")
