"""What a `--preprocessing-fn` builds with. All of it is graph code.

def preprocessing_fn(inputs, tokenizer, max_length):
    segments = [tokenizer.tokenize(inputs[name]) for name in ("title", "body")]
    segments = blocks.trim(segments, max_length - tokenizer.template.size(2))
    ids, segment_ids = blocks.combine_segments(segments, tokenizer.template)
    return {"input_word_ids": ids, "segment_ids": segment_ids}
"""

from tokenmill.transforms.numbers import to_number
from tokenmill.transforms.segments import (
    Template,
    combine_segments,
    concatenate_segments,
    pad,
    trim,
)
from tokenmill.transforms.tokenizers import load as load_tokenizer

__all__ = [
    "Template",
    "combine_segments",
    "concatenate_segments",
    "load_tokenizer",
    "pad",
    "to_number",
    "trim",
]
