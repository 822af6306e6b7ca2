"""Records which files were read, to detect a table that changes during a scan, or rows that are evaluated twice."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sparkeval.errors import DataError
from sparkeval.sources.listing import DataFile, Location, stat_files
from sparkeval.sources.locations import without_credentials
from sparkeval.sources.references import normalized


@dataclass(frozen=True)
class Snapshot:
    """The files as they were when the source was opened. `stat` looks up files as they are now.

    A file with no time of modification is one that is never rewritten, and so is not checked.
    """

    files: Sequence[DataFile]
    stat: Callable[[Sequence[str]], Iterable[DataFile]] = lambda paths: ()
    # What a DataFrame does with the files.
    query: str = ""

    @classmethod
    def of(cls, location: Location, files: Sequence[DataFile]) -> Snapshot:
        return cls(files, lambda paths: stat_files(location, paths))

    def check_unchanged(self, description: str) -> None:
        before = {file for file in self.files if file.modified is not None}
        if before and (changed := before - set(self.stat([file.path for file in before]))):
            raise DataError(
                f"{without_credentials(min(changed).path)} was changed or removed while {description} was being "
                "read, so the rows would be of no one version. Run this again once the files are written."
            ) from None

    def fingerprint(self, where: str | None, rows: int) -> str:
        """A hash that is equal for two reads of the same rows.

        It includes their number, because a filter on current_date() keeps different rows of the same files each day.
        """
        facts = [sorted(self.files), self.query, normalized(where or ""), rows]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]
