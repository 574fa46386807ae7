"""Kills rebuilds, and checks what is left. The tests and the benchmarks share it."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

from datakiln import KilnError
from datakiln.pipeline.job import STATE
from tests.tools.project import tree
from tests.tools.samples import notes, texts, write_notes

FORMATS = ["npz", "webdataset", "tfds"]


class Rebuild:
    """A project whose results are those of an old input, and what a build should make of them."""

    def __init__(self, project, rows, targets, **options):
        self.project, self.targets = project, targets
        self._saved = project.root / "saved"
        options = notes(formats=FORMATS, shard_size=rows // 3, **options)
        project.configure(datasets={"notes": options})
        self.versions = []
        for word, count in (("old", rows), ("new", rows * 2 // 3)):
            if self.versions:
                shutil.copytree(project.results, self._saved)
            write_notes(project.root / "notes.csv", count, word)
            project.build(*targets)
            self.versions.append(texts(project.open("notes")))
        self.undisturbed = tree(project.results)

    def reset(self):
        shutil.rmtree(self.project.results)
        shutil.copytree(self._saved, self.project.results)

    def versions_open(self):
        """For each format, 0 for the old dataset and 1 for the new. Anything else is an error."""
        return tuple(self.versions.index(self._read(format)) for format in FORMATS)

    def _read(self, format):
        try:
            return texts(self.project.open("notes", format=format))
        except KilnError as error:  # a job that outlived Snakemake has just swapped the split
            assert "was rebuilt" in str(error)
            return texts(self.project.open("notes", format=format))

    def start(self):
        """Start a real run, and give its process once it has planned."""
        shutil.rmtree(self.project.root / STATE / "runs", ignore_errors=True)
        process = subprocess.Popen(
            self.project.command(*self.targets),
            cwd=self.project.root,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        while process.poll() is None and not (self.project.root / STATE / "runs").exists():
            time.sleep(0.01)
        return process

    def kill_at_random(self, trials, seed):
        """Yields, for each trial, whether the kill came in time and which versions then opened."""
        draw = random.Random(seed)
        self.reset()
        process, started = self.start(), time.monotonic()
        assert process.wait() == 0
        duration = time.monotonic() - started
        for _ in range(trials):
            self.reset()
            process = self.start()
            time.sleep(draw.uniform(0, duration))
            # Killing Snakemake alone leaves its jobs running beside the next run's.
            kill = os.killpg if draw.random() < 0.7 else os.kill
            with contextlib.suppress(ProcessLookupError):
                kill(process.pid, signal.SIGKILL)
            in_time = process.wait() != 0
            opened = self.versions_open()
            outcome = self.project.snakemake(*self.targets)
            assert outcome.ok, outcome.output
            assert tree(self.project.results) == self.undisturbed
            yield in_time, opened
