"""Sets the medians against the targets, as a Markdown table."""

from dataclasses import dataclass
from statistics import median

from benchmarks.measure import Samples

HEADINGS = ("Figure", "Roder", "Codex", "Ratio", "Target", "Result")


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    roder: list[float]
    codex: list[float]
    max_ratio: float | None = None
    under: float | None = None

    @property
    def ratio(self) -> float:
        return median(self.roder) / median(self.codex)

    @property
    def missed(self) -> bool:
        if self.max_ratio is not None:
            return self.ratio > self.max_ratio
        return self.under is not None and median(self.roder) >= self.under

    def cells(self) -> tuple[str, ...]:
        target = ""
        if self.max_ratio is not None:
            target = f"at most {self.max_ratio:g}x"
        elif self.under is not None:
            target = f"under {self.under:g} {self.unit}"
        ratio = f"{self.ratio:.2f}x" if self.codex else ""
        result = target and ("MISSED" if self.missed else "met")
        return self.name, self._summary(self.roder), self._summary(self.codex), ratio, target, result

    def _summary(self, samples: list[float]) -> str:
        return f"{median(samples):.1f} {self.unit} ({min(samples):.0f}-{max(samples):.0f})" if samples else ""


def figures(roder: Samples, codex: Samples) -> list[Figure]:
    return [
        Figure("Shell step", "ms", roder.shell_ms, codex.shell_ms, max_ratio=0.25),
        Figure("Launch to first request", "ms", roder.launch_ms, codex.launch_ms, max_ratio=2),
        Figure("Peak PSS", "MiB", roder.peak_mib, codex.peak_mib, max_ratio=0.6),
        Figure("`read_file` step", "ms", roder.read_ms, [], under=5),
        Figure("Very first launch", "ms", roder.first_launch_ms, codex.first_launch_ms),
        Figure("First shell step of a run", "ms", roder.first_shell_ms, codex.first_shell_ms),
        Figure("First `read_file` step of a run", "ms", roder.first_read_ms, []),
    ]


def table(measured: list[Figure]) -> str:
    rows = [HEADINGS, *(figure.cells() for figure in measured)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
