"""A vocabulary of whole words: WordPiece in which no piece continues a word."""

import dataclasses
from typing import Any

from tokenmill.transforms import tokenizer_json
from tokenmill.transforms.segments import Template
from tokenmill.transforms.wordpiece import WordPiece


@dataclasses.dataclass(frozen=True)
class Words(WordPiece):
    has_subwords = False
    continuation = "\ue000"  # Private use, which the normalizer removes: no word starts with it.

    @property
    def template(self) -> Template:
        return super().template or Template()

    def parts(self) -> dict[str, Any]:
        splitter = "BertPreTokenizer" if self.normalizer.split_punctuation else "WhitespaceSplit"
        return tokenizer_json.whole_pieces(self, self.normalizer, {"type": splitter})

    def files(self, **settings: Any) -> dict[str, bytes]:
        return tokenizer_json.files_with_list(self, self.parts(), settings)
