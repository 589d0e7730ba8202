"""Reads a recording, finished or not."""

import codecs
from functools import reduce
from operator import or_
from pathlib import Path

import msgspec

from oomph.files.decoding import wide_encoding_of
from oomph.model.errors import OomphError
from oomph.model.events import FORMAT, Event, Gap, Process, Run
from oomph.model.recording import ProcessStream, Recording, Stream
from oomph.model.units import MIB, format_bytes
from oomph.recording import RUN_FILE

_LARGEST_FILE = 64 * MIB  # many times what oomph writes
_HEAD_BYTES = 16
_DECODER = msgspec.json.Decoder(reduce(or_, Event.__subclasses__()))
_CUT = Gap("a process", "its recording could not be written")
_HOW_TO_RECORD = "Make one with: oomph run --record FOLDER -- python train.py. For a log, use oomph explain."


class Reader:
    """Each call of `read` parses only what has been appended since the last."""

    def __init__(self, path: str) -> None:
        given = Path(path)
        self._folder = given.parent if given.suffix == ".jsonl" and given.is_file() else given
        self._events: dict[Path, list[Event]] = {}
        self._offsets: dict[Path, int] = {}
        self._damaged = 0

    def read(self) -> Recording:
        try:
            launcher = self._stream(self._folder / RUN_FILE)
            streams = [self._stream(path) for path in sorted(self._folder.glob("process-*.jsonl"))]
        except OSError as error:
            raise OomphError(f"{self._folder} is not a readable recording: {error.strerror}.", _HOW_TO_RECORD) from None
        run = launcher.last(Run)
        if run is None:
            raise OomphError(
                f"{self._folder} is not a recording: {RUN_FILE} has no readable first line.", _HOW_TO_RECORD
            )
        if run.format > FORMAT:
            raise OomphError(
                f"{self._folder} is in format {run.format}, which is newer than this oomph.", "Upgrade oomph."
            )
        processes = [ProcessStream(stream.events, process) for stream in streams if (process := stream.last(Process))]
        return Recording(run, launcher, tuple(sorted(processes, key=lambda found: found.process.pid)), self._damaged)

    def _stream(self, path: Path) -> Stream:
        events, offset = self._events.setdefault(path, []), self._offsets.get(path, 0)
        size = path.stat().st_size
        if size > _LARGEST_FILE:
            raise OomphError(f"{path} is over {format_bytes(_LARGEST_FILE)}, so it is no recording.", _HOW_TO_RECORD)
        if size > offset:
            with path.open("rb") as file:
                file.seek(offset)
                data = file.read()
            self._offsets[path] = offset + len(data) - self._parse(data, events)
        return Stream((*events, _CUT) if Path(f"{path}.cut").exists() else tuple(events))

    def _parse(self, data: bytes, events: list[Event]) -> int:
        """Returns the length of an unfinished last line, which may yet be completed."""
        if encoding := wide_encoding_of(data[:_HEAD_BYTES]):
            data = data.decode(encoding, "replace").encode()
        lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        for line in lines:
            try:
                events += [_DECODER.decode(line)] if line.strip() else []
            except (msgspec.DecodeError, UnicodeDecodeError):
                if line is lines[-1] and not line.endswith(b"\n"):
                    return len(line)
                self._damaged += 1
        return 0
