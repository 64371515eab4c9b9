"""Tells a column of texts, given as the label by mistake, from a column of many labels."""

from collections.abc import Collection

from tokenmill.errors import InputError

# Fewer rows of one batch could all differ by chance, where there are thousands of labels.
ROWS_TO_JUDGE_A_BATCH = 5000
ROWS_TO_JUDGE_ALL = 20
_BYTES_OF_A_TEXT = 24


def refuse_texts(distinct: Collection[str], rows: int, least_rows: int, column: str) -> None:
    """Labels repeat, or else are short. Texts are neither."""
    if rows < least_rows or len(distinct) < 0.9 * rows:
        return
    if sum(len(label.encode()) for label in distinct) >= _BYTES_OF_A_TEXT * len(distinct):
        raise InputError(
            f'Column "{column}" holds texts, not labels: {len(distinct):,} of {rows:,} rows differ, '
            f'such as "{min(distinct, key=lambda label: not label)[:60]}". Check --label and --text. '
            "If they are labels, list them with --labels."
        )
