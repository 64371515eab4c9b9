import gzip
import random

import pytest

from tokenmill.errors import InputError
from tokenmill.io import aligned, inputs, lines
from tokenmill.spec import ReadSpec


def pairs(folder, source, target):
    (folder / "a.en").write_bytes(source)
    (folder / "a.de.gz").write_bytes(gzip.compress(target))
    sides = (inputs.list_files(folder / name) for name in ("a.en", "a.de.gz"))
    (file,) = aligned.pair(*sides, "--target")
    reader = inputs.open_file(file, ReadSpec(), ())
    return [
        (line, row["text"].decode(), row["target"].decode())
        for span in reader.spans(50)
        for rows in reader.read(span, reader.columns)
        for line, row in zip(rows.lines, rows.table.to_pylist(), strict=True)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_lines_stay_paired_however_the_blocks_fall(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", draw.randint(7, 200))
    sides = [["é\u2028\t," * draw.randint(0, most) for _ in range(99)] + ["x"] for most in (3, 20)]
    found = pairs(
        tmp_path,
        "\ufeff".encode() + "\r\n".join(sides[0]).encode(),
        "\n".join(sides[1] + [""] * 3).encode(),
    )
    assert found == [(n, s, t) for n, (s, t) in enumerate(zip(*sides, strict=True), 1) if s or t]


@pytest.mark.parametrize("counts", [(3, 1200), (1200, 3), (4, 3)])
def test_unequal_files_are_refused_with_both_counts(tmp_path, counts):
    with pytest.raises(InputError, match=f"a.en has {counts[0]:,} lines, .*gz has {counts[1]:,}"):
        pairs(tmp_path, b"a\n" * counts[0], b"b\n" * counts[1])
