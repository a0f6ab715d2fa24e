"""Calls to the `mockingbird` binary: copying the traces, publishing bundles and running trials."""

import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mockingbird_lab.results import Dataset, LabError, Row

UNANNOUNCED = "replay=causal,idle=true"


@dataclass(frozen=True)
class Product:
    binary: str
    work: Path
    sources: Mapping[Dataset, Path]
    repeats: int
    seed: int

    def trial(
        self, row: Row, attackers: Sequence[str], export: Path | None = None
    ) -> dict[str, Any]:
        spec = self._tuned(row) if row.tuned_to else row.spec
        return self._trial(
            replace(row, spec=spec), attackers, *(["--export", export] if export else [])
        )

    def _tuned(self, row: Row) -> str:
        """A rival is tuned once, on single visits as our paces are, and keeps that in sessions."""
        alone = replace(row, spec=f"{row.defense}:{UNANNOUNCED}")

        def tune(path: Path) -> None:
            path.write_text(self._trial(alone, [], "--tune-to", row.tuned_to)["defense"])

        path = self._made_once(self.work / row.dataset.name / f"{row.defense}-{row.tuned_to}", tune)
        return path.read_text().replace(alone.spec, row.spec)

    def _trial(self, row: Row, attackers: Sequence[str], *more: object) -> dict[str, Any]:
        directory = self.published(row.dataset)
        options = {
            "--bundle": directory / "public/v1/bundle",
            "--trust": directory / "trust.toml",
            "--defense": row.spec,
            "--attackers": ",".join(attackers) or "none",
            "--repeats": self.repeats,
            "--seed": self.seed,
            "--attack-from": row.attack_from,
            "--unseen-from": row.dataset.unseen_from,
        }
        words = [word for option in options.items() for word in option]
        # The other cores have cells of their own.
        text = self._call("trial", self._traces(row.dataset), *words, *more, RAYON_NUM_THREADS="1")
        outcome: dict[str, Any] = json.loads(text)
        return outcome

    def _traces(self, dataset: Dataset) -> Path:
        """A copy as `SITE-N` files, whatever the source's format, so that visits can be picked."""
        return self._made_once(
            self.work / dataset.name / "traces",
            lambda folder: self._call("traces", self.sources[dataset], "--to-text", folder),
        )

    def published(self, dataset: Dataset) -> Path:
        def link_early_visits(folder: Path) -> None:
            folder.mkdir()
            for path in self._traces(dataset).iterdir():
                site, _, number = path.name.rpartition("-")
                # The open world, whose files name no site, gives Case II its targets.
                if not site or int(number.partition(".")[0]) < dataset.attack_from:
                    (folder / path.name).hardlink_to(path)

        def publish(directory: Path) -> None:
            visits = self._made_once(self.work / dataset.name / "published", link_early_visits)
            self._call("init", directory)
            # The longest validity, so that a run can be resumed weeks later.
            settings = directory / "mockingbird.toml"
            settings.write_text(f'validity = "90d"\n{settings.read_text()}')
            self._call("publish", directory, "--traces", visits, "--force")

        return self._made_once(self.work / dataset.name / "directory", publish)

    @staticmethod
    def _made_once(folder: Path, make: Callable[[Path], object]) -> Path:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                make(partial)
                partial.rename(folder)
        return folder

    def _call(self, *arguments: object, **variables: str) -> str:
        command = [self.binary, *map(str, arguments)]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, check=False, env=os.environ | variables
            )
        except OSError as error:
            raise LabError(
                f"cannot run {self.binary} ({error.strerror}); build it with "
                "`cargo build --release`, and give its path with --mockingbird"
            ) from error
        if done.returncode != 0:
            raise LabError(f"`{' '.join(command)}` failed:\n{done.stderr.strip()}")
        return done.stdout
