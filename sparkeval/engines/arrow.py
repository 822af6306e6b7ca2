"""What the engines that tally Arrow batches share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import pyarrow as pa

from sparkeval.core.bound import Scanned
from sparkeval.core.plan import Aggregation, Plan
from sparkeval.engines.collecting import collect
from sparkeval.engines.kernel import stages
from sparkeval.engines.kernel.kernel import gains_by_sharing
from sparkeval.engines.kernel.reader import Reader, reader_of
from sparkeval.engines.kernel.stages import Packet
from sparkeval.engines.sharing import share_scans, split_all
from sparkeval.sources.source import Dataset, NeedsSpark, Source


class KernelEngine:
    """An engine whose rows the kernel tallies."""

    name: str
    scanner = "arrow"
    advice: str | None = None

    def run_kernel(self, plan: Plan, packets_of: Callable[[Plan], Iterable[Packet]]) -> list[Scanned]:
        """Runs the plan, and returns the cells of each of its outputs.

        `packets_of` does the scan. It gets the plan after `share_scans`, and returns the merged cells of all rows.
        """
        scans = share_scans(plan.tables, gains_by_sharing)
        plan = plan._replace(tables=tuple(scan.table for scan in scans))
        partials: list[tuple[Aggregation, list[pa.Table]]] = [(table, []) for table in plan.outputs()]
        for packet in packets_of(plan):
            if packet.output == stages.INTERPRETED:
                place = "in this process" if self.name == "local" else "on the executors"
                obstacle = stages.unpacked(packet)["obstacle"][0]
                self.advice = f"This would be several times faster with numba {place} ({obstacle})."
            else:
                partials[packet.output][1].append(stages.unpacked(packet))
        return split_all(scans, collect(plan, partials))


class ArrowEngine(KernelEngine, ABC):
    """An engine for rows that pyarrow reads."""

    def unsupported(self, source: Source, plan: Plan) -> str | None:
        """Why pyarrow cannot read the plan's columns from the source, or None if it can."""
        try:
            reader_of(source, plan.columns(), plan.vector_length)
        except NeedsSpark as error:
            return str(error)
        return None

    def run(self, source: Source, plan: Plan) -> list[Scanned]:
        reader, dataset = reader_of(source, plan.columns(), plan.vector_length), source.dataset
        assert isinstance(dataset, Dataset)
        return self.run_kernel(plan, lambda shared: self.packets(source, dataset, reader, shared))

    @abstractmethod
    def packets(self, source: Source, dataset: Dataset, reader: Reader, plan: Plan) -> Iterable[Packet]:
        """The cells of all the rows, merged."""
