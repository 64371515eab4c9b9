"""Writes transforms/bert_characters.json: what BERT's tokenizer does to each code point.

The reference is the tokenizers library, whose Unicode tables are neither Python's nor TF.Text's.
Asking it about every code point takes seconds, so the answers are stored. Run this again when the
test of every code point fails after an upgrade of either library.
"""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

import tensorflow_text as tf_text
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]


def changed_by(step: str) -> dict[str, str]:
    steps = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    normalize = BertNormalizer(**{name: name == step for name in steps}).normalize_str
    return {char: result for char in CHARACTERS if (result := normalize(char)) != char}


def ranges(characters: Iterable[str]) -> list[list[int]]:
    points = enumerate(sorted(map(ord, characters)))
    runs = [list(run) for _, run in itertools.groupby(points, lambda pair: pair[1] - pair[0])]
    return [[run[0][1], run[-1][1] + 1] for run in runs]


def main() -> None:
    cleaned, unaccented = changed_by("clean_text"), changed_by("strip_accents")
    chinese = changed_by("handle_chinese_chars")
    rest = [char for char in CHARACTERS if char not in cleaned and char not in " a"]
    split = BertPreTokenizer().pre_tokenize_str
    punctuation = {char for char in rest if len(split(f"a{char}a")) > 1}
    probe = tf_text.FastWordpieceTokenizer(["[UNK]", "a", "##a"])
    pieces = probe.tokenize([f"a{char}a" for char in rest]).row_lengths().numpy()
    tables = {
        "removed": ranges(char for char, result in cleaned.items() if not result),
        "spaces": ranges(char for char, result in cleaned.items() if result),
        "chinese": ranges(chinese),
        "punctuation": ranges(punctuation),
        "accents": ranges(char for char, result in unaccented.items() if not result),
        "decomposed": ranges(char for char, result in unaccented.items() if result),
        "lowercase": [[ord(c), *map(ord, low)] for c, low in changed_by("lowercase").items()],
        "split_by_tf_text": ranges(c for c, count in zip(rest, pieces, strict=True) if count > 1),
    }
    lines = (f'"{name}":{json.dumps(rows, separators=(",", ":"))}' for name, rows in tables.items())
    target = Path(__file__).parent.parent / "transforms" / "bert_characters.json"
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
