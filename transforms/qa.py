"""Question answering: a question, a window of its context, and where the first answer stands.

start_position, end_position   inclusive; 0 and 0 where the window holds no answer, -1 without labels
token_starts, token_ends       each id's characters in the context; 0 and 0 outside it
context, answers               on a question's first window only, so that a long one is stored once
answer_span                    the characters of the answer's tokens, and their count; not in records
"""

import collections
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tokenmill import lists
from tokenmill.errors import InputError
from tokenmill.transforms import answers, encode, features, labels, traced, windows
from tokenmill.transforms.by_word import Cut, rows_of
from tokenmill.transforms.features import Tensors
from tokenmill.transforms.runs import gather_runs, split_lists
from tokenmill.transforms.segments import Template
from tokenmill.transforms.task import Problems, Task
from tokenmill.transforms.vocabulary import Vocabulary


class Qa(Task):
    OBVIOUS_TEXT = (("question", "context"),)
    OBVIOUS_LABELS = ("answers",)
    OBVIOUS_KEEP = ("id",)
    LABEL_UNIT = "tokens in the answer"
    TEXTS = 2
    MAX_LENGTH = 384
    STRIDE = 128
    FEATURES = (*features.OF_ANSWERS, *features.OF_WINDOWS)

    @property
    def label_columns(self) -> list[str]:
        return [f"{self.spec.label}.text", f"{self.spec.label}.answer_start"]

    @property
    def list_columns(self) -> list[str]:
        return self.label_columns

    @property
    def split_columns(self) -> Sequence[str]:
        return self.spec.text[1:]

    def check_room(self, tokenizer: Vocabulary) -> None:
        spec = self.spec
        least = encode.choose_template(spec, tokenizer).size(2) + spec.stride + 2
        if spec.max_length < least:
            raise InputError(
                f"--max-length {spec.max_length} with --stride {spec.stride} leaves no room for a "
                f"question and new context. Make it {least} or more, or lower --stride."
            )

    def clean(self, columns: Mapping[str, pa.Array]) -> tuple[dict[str, pa.Array], Problems]:
        written = [columns[name] for name in self.label_columns]
        texts, starts = map(lists.split, written)
        starts = pa.LargeListArray.from_arrays(starts.offsets, labels.clean_all(starts.values))
        rows = zip(
            *(c.to_pylist() for c in (columns[self.spec.text[1]], texts, starts)), strict=True
        )
        remarks = pa.array((_check_answers(*row) for row in rows), pa.string())
        is_given = pc.not_equal(written[0], "")
        cleaned = [
            pc.if_else(is_given, lists.join(c).view(written[0].type), "") for c in (texts, starts)
        ]
        changed = dict(zip(self.label_columns, cleaned, strict=True))
        return changed, {"an answer is not at its offset": remarks}

    def preprocessing_fn(self, inputs: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
        spec, template = self.spec, encode.choose_template(self.spec, tokenizer)
        questions, contexts = (inputs[name] for name in spec.text)
        room = spec.max_length - template.size(2)
        sequences, lost, context, found, first_places = _lay_out(
            questions,
            contexts,
            tokenizer=tokenizer,
            template=template,
            room=room,
            stride=spec.stride,
        )
        written = [inputs[name] for name in self.label_columns]
        return {
            **encode.complete(sequences, lost, inputs, spec, tokenizer, found),
            **_place_answers(written, context, found, first_places),
            features.CONTEXT: found.first_only(contexts),
        }

    def lacks_label(self, records: pa.RecordBatch) -> np.ndarray:
        return records[features.START].values.to_numpy() < 0

    def label_values(self, records: pa.RecordBatch) -> np.ndarray:
        sizes = records[features.ANSWER_SPAN].values.to_numpy()[2::3]
        return sizes[records[features.WINDOW].values.to_numpy() == 0]

    def new_tokens(self, records: pa.RecordBatch, tokens: np.ndarray) -> np.ndarray:
        ends = records[features.TOKEN_ENDS]
        of_context = np.diff(np.searchsorted(np.flatnonzero(ends.values), ends.offsets))
        is_first = records[features.WINDOW].values.to_numpy() == 0
        return np.where(is_first, tokens, of_context - self.spec.stride)

    def tally(self, rows: pa.Table, records: pa.RecordBatch) -> dict[str, int]:
        names = [features.ANSWER_SPAN, features.ANSWERS]
        firsts = records.select(names).filter(records[features.WINDOW].flatten().to_numpy() == 0)
        counts = collections.Counter(unanswerable=0, long_answers=0, inexact_answers=0)
        counts["unanswerable"] = (rows[self.label_columns[0]].to_pylist()).count(lists.SEPARATOR)
        contexts = rows[self.spec.text[1]].to_pylist()
        for context, (start, end, size), given in zip(
            contexts, *(firsts[name].to_pylist() for name in names), strict=True
        ):
            counts["long_answers"] += size > answers.USUAL_TOKENS
            if given and (covered := context[start:end]).encode() not in given:
                exact = (answers.words(answer.decode()) for answer in given)
                counts["inexact_answers"] += answers.words(covered) not in exact
        return dict(counts)


def _check_answers(context: str, texts: list[str], starts: list[str]) -> str | None:
    if len(texts) != len(starts):
        return f"there are {len(texts)} texts and {len(starts)} offsets"
    for text, start in zip(texts, starts, strict=True):
        if not (start.isascii() and start.isdigit() and len(start) < 10 and text.strip()):
            return f'it is "{text}", at "{start}"'
        if (found := context[int(start) : int(start) + len(text)]) != text:
            return f'it is "{text}", and at {start} the context has "{found}"'
    return None


@traced.once
def _lay_out(
    questions: tf.Tensor,
    contexts: tf.Tensor,
    *,
    tokenizer: Vocabulary,
    template: Template,
    room: int,
    stride: int,
) -> tuple[Tensors, tf.Tensor, Cut, windows.Windows, tf.Tensor]:
    """The features by id, the questions' lost tokens, the contexts' tokens, and their windows."""
    # A question leaves at least a quarter of what is not overlap to new context.
    longest = room - stride - max(1, (room - stride) // 4)
    # One call keeps one copy of the vocabulary in the graph.
    distinct, which = tf.unique(tf.concat([questions, contexts], axis=0))
    cut, count = tokenizer.tokenize_with_offsets(distinct), tf.size(questions)
    asked = gather_runs(cut.ids, cut.splits, which[:count])
    question, lost = windows.from_one_to(longest, *asked, tokenizer.unk_id)
    ids, splits = gather_runs(cut.ids, cut.splits, which[count:])
    context = Cut(ids, splits, *(gather_runs(o, cut.splits, which[count:])[0] for o in cut[2:]))

    left = room - (question.splits[1:] - question.splits[:-1])
    found = windows.cut_windows(tf.range(splits[-1] + 1), splits, left, stride)
    layout = windows.Layout([question], ids, found, template)
    sequences = {
        **encode.sequences(layout.ids, layout.segment_ids),
        features.TOKEN_STARTS: layout.line_up(context.starts, 0),
        features.TOKEN_ENDS: layout.line_up(context.ends, 0),
    }
    return sequences, lost, context, found, layout.first_places


@traced.once
def _place_answers(
    written: Sequence[tf.Tensor], context: Cut, found: windows.Windows, first_places: tf.Tensor
) -> Tensors:
    """An answer takes every token that it touches."""

    def first_item(column: tf.Tensor, otherwise: str) -> tf.Tensor:
        items, splits = split_lists(column)
        places = tf.where(splits[1:] > splits[:-1], splits[:-1], splits[-1])
        return tf.gather(tf.concat([items, [otherwise]], 0), places)

    start = tf.strings.to_number(first_item(written[1], "0"), tf.int64)
    end = start + tf.cast(tf.strings.length(first_item(written[0], ""), unit="UTF8_CHAR"), tf.int64)
    # With its row in the high bits, every offset of the batch is in rising order.
    rows, tokens = (
        tf.range(tf.size(start, tf.int64)) * (1 << 32),
        rows_of(context.splits) * (1 << 32),
    )
    first = tf.searchsorted(tokens + context.ends, rows + start, "right", tf.int64)
    last = tf.searchsorted(tokens + context.starts, rows + end, "left", tf.int64) - 1
    size = tf.where(end > start, tf.maximum(last - first + 1, 0), 0)
    span = [
        tf.gather(tf.pad(offsets, [[1, 0]]), tf.where(size > 0, token + 1, 0))
        for offsets, token in ((context.starts, first), (context.ends, last))
    ]
    outputs = {features.ANSWER_SPAN: tf.gather(tf.stack([*span, size], axis=1), found.rows)}

    first, last, size, text = (tf.gather(v, found.rows) for v in (first, last, size, written[0]))
    is_inside = (size > 0) & (found.starts <= first) & (last < found.stops)
    absent = -tf.cast(text == "", tf.int64)
    for name, token in ((features.START, first), (features.END, last)):
        outputs[name] = tf.where(is_inside, token - found.starts + first_places, absent)
    given = split_lists(found.first_only(written[0]))
    return outputs | {features.ANSWERS: tf.RaggedTensor.from_row_splits(*given, validate=False)}
