"""Tagging: a sentence's words, and a tag for each.

tags          a word's tag on its first piece, and -100 elsewhere; -1 in a split without labels
sentence      with a word or char vocabulary, the ids: in place of the usual three features
word_starts   1 on each word's first piece; the graph gives it, and records leave it out
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tokenmill import lists
from tokenmill.transforms import encode, features, labels, traced, windows
from tokenmill.transforms.features import NO_TAG, SENTENCE, TAGS, WORD_STARTS, Tensors
from tokenmill.transforms.runs import gather_runs, split_lists
from tokenmill.transforms.segments import Template
from tokenmill.transforms.task import IdFeature, Problems
from tokenmill.transforms.vocabulary import Vocabulary

_WORD_NUMBERS = "word_numbers"  # On first pieces, the word's number in the batch, from 1.
_IN_A_SCHEME = re.compile(r"O|[BIMESLU](-.+)?", re.IGNORECASE)


class Tag(labels.LabelledTask):
    OBVIOUS_TEXT = (("tokens",), ("words",))
    OBVIOUS_LABELS = ("tags", "ner_tags", "labels")
    FORMAT = "conll"
    TEXTS = 1
    TAKES_WORDS = True
    FEATURES = (TAGS, SENTENCE, WORD_STARTS, *features.OF_WINDOWS)

    @property
    def list_columns(self) -> list[str]:
        return [*self.spec.text, self.spec.label]

    def clean(self, columns: Mapping[str, pa.Array]) -> tuple[dict[str, pa.Array], Problems]:
        text, label = self.list_columns
        words, written = (lists.from_text(columns[name]) for name in (text, label))
        tags = lists.split(written)
        cleaned = labels.clean_all(tags.values)
        is_tagged = np.asarray(pc.not_equal(written, ""))
        if not cleaned.equals(tags.values):
            joined = lists.join(pa.LargeListArray.from_arrays(tags.offsets, cleaned))
            written = pc.if_else(is_tagged, joined.view(written.type), written)
        counts = pc.count_substring(words, lists.SEPARATOR).to_numpy() - 1
        return {text: words, label: written}, {
            f'empty text in "{text}"': counts < 1,
            "more or fewer tags than tokens": is_tagged & (counts != lists.lengths(tags)),
            "a token without a tag": lists.any_item(tags, pc.equal(cleaned, "")),
        }

    def texts(self, inputs: Tensors) -> tf.Tensor:
        return split_lists(inputs[self.spec.text[0]])[0]

    def preprocessing_fn(self, inputs: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
        spec, template = self.spec, encode.choose_template(self.spec, tokenizer)
        words, room = inputs[spec.text[0]], spec.max_length - template.size(1)
        sequences, lost, found, splits = _lay_out(
            words, tokenizer=tokenizer, template=template, room=room
        )
        tags, tag_splits = split_lists(inputs[spec.label])
        names = self.names_in_graph(tags, folder, _order)
        ids = labels.look_up(tags, names)
        if spec.labels:  # Data sets often store a tag as its id.
            as_ids = labels.look_up(tags, tf.as_string(tf.range(tf.size(names))))
            ids = tf.where(ids >= 0, ids, as_ids)
        sequences[TAGS] = _place_tags(ids, tag_splits, splits, sequences.pop(_WORD_NUMBERS))
        if not tokenizer.has_subwords:
            own = {name: sequences[name] for name in (TAGS, WORD_STARTS)}
            sequences = {SENTENCE: sequences[features.IDS], **own}
        return encode.complete(sequences, lost, inputs, spec, tokenizer, found)

    def lacks_label(self, records: pa.RecordBatch) -> np.ndarray:
        return lists.any_item(records[TAGS], pc.equal(records[TAGS].values, -1))

    def id_features(self, tokenizer: Vocabulary) -> dict[str, IdFeature]:
        usual = super().id_features(tokenizer)
        return usual if tokenizer.has_subwords else {SENTENCE: usual[features.IDS]}

    def label_values(self, records: pa.RecordBatch) -> np.ndarray:
        tags = records[TAGS].values.to_numpy()
        return tags[tags != NO_TAG]

    def tally(self, rows: pa.Table, records: pa.RecordBatch) -> dict[str, int]:
        def count(pattern: str) -> int:
            found = pc.match_substring_regex(
                rows[self.spec.text[0]], pattern.replace("|", lists.SEPARATOR)
            )
            return pc.sum(found, min_count=0).as_py()

        return {"of_single_characters": count("^(|[^|]?)*$"), "of_one_token": count("^|[^|]*|$")}

    def find_problem(self, counts: Mapping[str, Any]) -> str | None:
        if counts["of_one_token"] < max(counts["examples"], 20):
            return None
        return (
            "Every sentence has one token. For a token to a line, put tabs or spaces between the "
            "columns and a blank line after each sentence, and pass --format conll."
        )

    def json_files(self, labels: Any) -> dict[str, Any]:
        return {"tags.json": {name: index for index, name in enumerate(labels)}}


@traced.once
def _lay_out(
    sentences: tf.Tensor, *, tokenizer: Vocabulary, template: Template, room: int
) -> tuple[Tensors, tf.Tensor, windows.Windows, tf.Tensor]:
    """The features by id, each row's lost tokens, the windows, and the splits of the rows' words."""
    words, splits = split_lists(sentences)
    distinct, which = tf.unique(words)
    pieces = tokenizer.tokenize(distinct)
    cut, lost = windows.from_one_to(room, pieces.values, pieces.row_splits, tokenizer.unk_id)
    ids, bounds = gather_runs(cut.ids, cut.splits, which)
    found = windows.cut_windows(bounds, splits, tf.zeros_like(splits[1:]) + room, overlap=0)
    layout = windows.Layout([], ids, found, template)
    numbers = windows.scatter(tf.range(1, splits[-1] + 1), bounds[:-1], bounds[-1])
    numbers = layout.line_up(numbers, 0)
    sequences = {
        **encode.sequences(layout.ids, layout.segment_ids),
        WORD_STARTS: numbers.with_values(tf.minimum(numbers.values, 1)),
        _WORD_NUMBERS: numbers,
    }
    lost_before = tf.gather(tf.pad(tf.cumsum(tf.gather(lost, which)), [[1, 0]]), splits)
    return sequences, lost_before[1:] - lost_before[:-1], found, splits


@traced.once
def _place_tags(
    ids: tf.Tensor, splits: tf.Tensor, word_splits: tf.Tensor, numbers: tf.RaggedTensor
) -> tf.RaggedTensor:
    """Gives -1 to each word of a row that has no tags."""
    counts = word_splits[1:] - word_splits[:-1]
    starts = tf.where(splits[1:] - splits[:-1] == counts, splits[:-1], splits[-1])
    places = tf.minimum(windows.runs(starts, starts + counts).values, splits[-1])
    by_word = tf.gather(tf.concat([ids, [-1]], axis=0), places)
    return numbers.with_values(tf.gather(tf.concat([[NO_TAG], by_word], axis=0), numbers.values))


def _order(counts: Mapping[str, int]) -> list[str]:
    """O is 0. Case is a slip in b-per, and may be a meaning in a part of speech."""
    names = labels.order(counts, folds_case=all(map(_IN_A_SCHEME.fullmatch, counts)))
    return sorted(names, key=lambda name: name != "O")
