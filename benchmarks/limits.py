"""CPU time and peak memory of `preprocess` on awkward inputs, at one size and at ten times that.

python benchmarks/limits.py [CASE]...
"""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from measure import row

WORDS = [f"w{number}" for number in range(1000)]


def write(path: Path, rows: Iterable[str]) -> None:
    with path.open("w") as file:
        file.write("text,label\n")
        file.writelines(line + "\n" for line in rows)


def sentences(count: int, labels: int = 2) -> Iterable[str]:
    draw = random.Random(count)
    return (f"{' '.join(draw.choices(WORDS, k=12))},{number % labels}" for number in range(count))


def plain_rows(folder: Path, count: int) -> None:
    write(folder / "rows.csv", sentences(count))


def megabyte_rows(folder: Path, count: int) -> None:
    text = " ".join(random.Random(0).choices(WORDS, k=204_000))
    write(folder / "rows.csv", (f'"{number} {text}",{number % 2}' for number in range(count)))


def small_files(folder: Path, count: int) -> None:
    rows = iter(sentences(10 * count))
    for number in range(count):
        write(folder / f"part-{number}.csv", (next(rows) for _ in range(10)))


def rejects(folder: Path, count: int) -> None:
    """Half have a field too many, and half have no label."""
    bad = (line + ",x" if n % 2 else line[:-1] for n, line in enumerate(sentences(count)))
    write(folder / "bad.csv", bad)
    write(folder / "good.csv", sentences(1000))


def labels(folder: Path, count: int) -> None:
    write(folder / "rows.csv", sentences(20 * count, count))


CASES = {
    plain_rows: (100, 1_000_000),
    megabyte_rows: (40, 400),
    small_files: (1_000, 10_000),
    rejects: (100_000, 1_000_000),
    labels: (1_000, 10_000),
}


def measure(folder: Path) -> tuple[float, float]:
    """CPU seconds and peak GB."""
    vocabulary = folder / "vocab.txt"
    vocabulary.write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]))
    words = [folder / "in", "--tokenizer", vocabulary, "--output", folder / "out"]
    command = [sys.executable, "-m", "tokenmill", "preprocess", *words, "--max-rejected", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.SubprocessError(f"{command} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    row("Input", "Count", "CPU seconds", "Peak GB")
    for make, counts in CASES.items():
        for count in counts if make.__name__ in sys.argv or len(sys.argv) == 1 else ():
            with tempfile.TemporaryDirectory() as name:
                (inputs := Path(name) / "in").mkdir()
                make(inputs, count)
                seconds, peak = measure(inputs.parent)
            row(make.__name__, f"{count:,}", f"{seconds:.1f}", f"{peak:.2f}")


if __name__ == "__main__":
    main()
