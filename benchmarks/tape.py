"""Deliveries signed ahead of time and kept in files, so that signing does not slow the load."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from benchmarks.templates import Template
from benchmarks.traffic import Planned
from fixtures.signing import sign

SECRET = "s"


class Tape:
    """Grows when asked to and never repeats. Each server plays it from the start."""

    def __init__(self, path: Path, stream: Iterator[Planned]) -> None:
        self.lines, self.templates = path.with_suffix(".lines"), path.with_suffix(".templates")
        self.guids: list[str] = []
        self.effects: list[Callable[[], object] | None] = []
        self.offsets = [0]
        self._stream = stream
        self._numbers: dict[Template, int] = {}
        self._body_bytes = 0

    @property
    def mean_kilobytes(self) -> float:
        return self._body_bytes / len(self.guids) / 1000

    def extend_to(self, length: int) -> None:
        with self.lines.open("ab") as lines, self.templates.open("ab") as templates:
            for planned in islice(self._stream, max(0, length - len(self.guids))):
                template, body = planned.template, planned.body()
                if template not in self._numbers:
                    self._numbers[template] = len(self._numbers) + 1
                    templates.write(template.line().encode())
                fields = [str(self._numbers[template]), planned.guid, sign(SECRET, body)]
                fields += [planned.values[name] for name in template.names]
                written = lines.write("\t".join(fields).encode() + b"\n")
                self.offsets.append(self.offsets[-1] + written)
                self.guids.append(planned.guid)
                self.effects.append(planned.happen)
                self._body_bytes += len(body)
