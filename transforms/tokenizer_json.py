"""A vocabulary as the files that transformers reads: tokenizer.json and tokenizer_config.json."""

import json
from collections.abc import Mapping
from typing import Any

from tokenmill.transforms.bert_normalizer import BertNormalizer
from tokenmill.transforms.segments import Template
from tokenmill.transforms.vocabulary import Vocabulary


def config(vocabulary: Vocabulary, settings: Mapping[str, Any]) -> dict[str, bytes]:
    reserved = {"additional_special_tokens": vocabulary.reserved} if vocabulary.reserved else {}
    entries = {**settings, "split_special_tokens": True, **dict(vocabulary.special_tokens)}
    return {"tokenizer_config.json": json.dumps(entries | reserved, indent=2).encode()}


def files(
    vocabulary: Vocabulary, parts: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, bytes]:
    """`parts` are the model, the normalizer, the pre-tokenizer and the decoder."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": vocabulary.ids[token], "content": token, "special": True, **flags}
        for token in sorted(vocabulary.specials, key=vocabulary.ids.__getitem__)
    ]
    full = {"version": "1.0", "added_tokens": added, "post_processor": joining(vocabulary), **parts}
    usual = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
    }
    return {
        "tokenizer.json": json.dumps(full, ensure_ascii=False).encode(),
        **config(vocabulary, usual | dict(settings)),
    }


def files_with_list(
    vocabulary: Vocabulary, parts: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, bytes]:
    return {vocabulary.vocabulary_file: vocabulary.as_lines(), **files(vocabulary, parts, settings)}


def joining(vocabulary: Vocabulary) -> dict[str, Any]:
    template, pieces = vocabulary.template or Template(), vocabulary.pieces

    def special(ids: tuple[int, ...], segment: int = 0) -> list[dict[str, Any]]:
        return [{"SpecialToken": {"id": pieces[i], "type_id": segment}} for i in ids]

    second = int(template.counts_segments)
    first_text = [*special(template.start), {"Sequence": {"id": "A", "type_id": 0}}]
    second_text = [{"Sequence": {"id": "B", "type_id": second}}, *special(template.end, second)]
    return {
        "type": "TemplateProcessing",
        "single": [*first_text, *special(template.end)],
        "pair": [*first_text, *special(template.between), *second_text],
        "special_tokens": {
            pieces[i]: {"id": pieces[i], "ids": [i], "tokens": [pieces[i]]}
            for i in template.start + template.between + template.end
        },
    }


def whole_pieces(
    vocabulary: Vocabulary, normalizer: BertNormalizer, splitter: Mapping[str, Any]
) -> dict[str, Any]:
    """The parts of a tokenizer that looks up whatever its splitter leaves."""
    unknown = vocabulary.pieces[vocabulary.unk_id]
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": normalizer.split_chinese,
            "strip_accents": normalizer.strip_accents,
            "lowercase": normalizer.lowercase,
        },
        "pre_tokenizer": splitter,
        "model": {"type": "WordLevel", "vocab": vocabulary.ids, "unk_token": unknown},
    }
