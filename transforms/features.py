"""The features' names, which import without TensorFlow. A task's module describes its own.

input_word_ids   the ids of the row's segments, with the tokenizer's special ids
input_mask       1 for each id, 0 for padding
segment_ids      the segment that each id came from, counted from 0
label            the class id or the score; -1 or NaN in a split without labels
window           where an example takes several records, each one's number from 0
row              which of the batch's examples a window is from
tokens_cut       how many tokens did not fit
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tensorflow as tf

IDS, MASK, SEGMENT_IDS = SEQUENCES = ("input_word_ids", "input_mask", "segment_ids")
LABEL, TOKENS_CUT = "label", "tokens_cut"
WINDOW, ROW = OF_WINDOWS = ("window", "row")
SENTENCE, TAGS, WORD_STARTS = "sentence", "tags", "word_starts"
START, END, TOKEN_STARTS, TOKEN_ENDS, CONTEXT, ANSWERS, ANSWER_SPAN = OF_ANSWERS = (
    "start_position",
    "end_position",
    "token_starts",
    "token_ends",
    "context",
    "answers",
    "answer_span",
)
TARGET_IDS, TARGET_TEXT, TARGET_TOKENS_CUT = "target_ids", "target_text", "target_tokens_cut"
TARGET_MASK = "target_mask"  # Only padded batches have it.
# The graph gives these, and records leave them out.
UNSTORED = (TOKENS_CUT, ROW, WORD_STARTS, ANSWER_SPAN, TARGET_TOKENS_CUT)
NO_TAG = -100
Tensors = Mapping[str, "tf.Tensor | tf.RaggedTensor"]


def padding(pad_id: int) -> dict[str, int]:
    """The features that have a value for each id, and what pads each."""
    zeros = dict.fromkeys((MASK, SEGMENT_IDS, WORD_STARTS, TOKEN_STARTS, TOKEN_ENDS), 0)
    return {IDS: pad_id, SENTENCE: pad_id, TARGET_IDS: pad_id, TAGS: NO_TAG, **zeros}


def target_mask(ids: "tf.Tensor", pad_id: int) -> "tf.Tensor":
    """1 up to each row's last id that is not padding: without a pad token, <unk> pads."""
    import tensorflow as tf

    is_real = tf.cast(ids != pad_id, tf.int64)
    return tf.minimum(tf.cumsum(is_real, axis=1, reverse=True), 1)
