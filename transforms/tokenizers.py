"""Loads the tokenizer that a user names, or refuses one that we cannot reproduce exactly."""

import logging
from typing import Any

from tokenmill import files
from tokenmill.checkpoint import Checkpoint
from tokenmill.errors import InputError, listed
from tokenmill.transforms.bert_normalizer import BertNormalizer
from tokenmill.transforms.wordpiece import SPECIAL_TOKENS, WordPiece

_log = logging.getLogger(__name__)
VOCABULARY_FILES = ("vocab.txt", "tokenizer.json")
FILES = (
    *VOCABULARY_FILES,
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
# Model types and tokenizer classes for which transformers builds BERT's tokenizer.
_BERT_FAMILY = {"bert", "distilbert", "electra", "mobilebert", "convbert", "squeezebert", "ernie"}
_TAKEN_FROM_JSON = {"pretrained", "tokenizersbackend"}
_WHITESPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c < " ")


def load(name: str) -> WordPiece:
    """Takes a Hugging Face name, a checkpoint folder or a vocab.txt."""
    if files.is_folder(name) or not (name.lower().endswith(".txt") or files.exists(name)):
        return _wordpiece(name, *read_checkpoint(Checkpoint(name, FILES)))
    return _wordpiece(name, _read_vocabulary(name), {})


def read_checkpoint(checkpoint: Checkpoint) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Returns the pieces in id order, and the tokenizer's settings."""
    name, config = checkpoint.name, checkpoint.settings("tokenizer_config.json")
    model, full = checkpoint.settings("config.json"), checkpoint.settings("tokenizer.json")
    kind = config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
    family = (kind or "bert").lower().removesuffix("fast").removesuffix("tokenizer")
    algorithm = full.get("model", {}).get(
        "type", "BPE" if "merges" in full.get("model", {}) else ""
    )
    if family in _TAKEN_FROM_JSON and _is_berts(full):
        normalizer = full["normalizer"]
        config |= {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
            "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
            "unk_token": full["model"]["unk_token"],
        }
    elif family not in _BERT_FAMILY or algorithm not in ("", "WordPiece"):
        if (full.get("pre_tokenizer") or {}).get("type") == "ByteLevel":
            kind = f"{kind}, byte-level BPE"
        raise InputError(
            f"{name} has a tokenizer ({kind}) that tokenmill cannot reproduce exactly. "
            "Choose a checkpoint with BERT's WordPiece, such as google-bert/bert-base-cased."
        )
    if config.get("truncation_side", "right") != "right":
        raise InputError(f"{name} truncates on the left, which tokenmill cannot reproduce.")

    if full:
        ids = full["model"]["vocab"]
        by_id = {index: piece for piece, index in ids.items()}
        pieces = tuple(by_id.get(index, "") for index in range(max(by_id) + 1))
        config.setdefault("do_lower_case", (full.get("normalizer") or {}).get("lowercase"))
    elif path := checkpoint.path("vocab.txt"):
        pieces = _read_vocabulary(path)
    else:
        raise InputError(f"{name} has no vocab.txt and no tokenizer.json. Give a whole checkpoint.")
    config = checkpoint.settings("special_tokens_map.json") | config
    _refuse_added_tokens(checkpoint, config, full)
    return pieces, config


def _is_berts(full: dict[str, Any]) -> bool:
    model, normalizer = full.get("model", {}), full.get("normalizer") or {}
    after = full.get("post_processor") or {}
    template = [next(iter(item.values())) for item in after.get("pair", [])]
    return (
        (model.get("type"), model.get("continuing_subword_prefix")) == ("WordPiece", "##")
        and model.get("max_input_chars_per_word") == 100
        and (normalizer.get("type"), normalizer.get("clean_text")) == ("BertNormalizer", True)
        and (full.get("pre_tokenizer") or {}).get("type") == "BertPreTokenizer"
        and (
            after.get("type") == "BertProcessing"
            or [t["type_id"] for t in template] == [0, 0, 0, 1, 1]
        )
    )


def _refuse_added_tokens(
    checkpoint: Checkpoint, config: dict[str, Any], full: dict[str, Any]
) -> None:
    """Ordinary added tokens are matched before WordPiece runs, which the graph does not do."""
    added = [*full.get("added_tokens", []), *config.get("added_tokens_decoder", {}).values()]
    special = {token["content"] for token in added if token.get("special")}
    special |= {
        *_special_tokens(config).values(),
        *map(str, config.get("additional_special_tokens") or []),
    }
    names = {token["content"] for token in added} | checkpoint.settings("added_tokens.json").keys()
    if ordinary := sorted(names - special):
        raise InputError(
            f"{checkpoint.name} has added tokens ({listed(ordinary, 5)}) that tokenmill cannot "
            "reproduce exactly. Choose a checkpoint without them."
        )


def _special_tokens(config: dict[str, Any]) -> dict[str, str]:
    tokens = {role: config.get(role) or usual for role, usual in SPECIAL_TOKENS.items()}
    return {role: t["content"] if isinstance(t, dict) else t for role, t in tokens.items()}


def _read_vocabulary(path: str) -> tuple[str, ...]:
    try:
        text = files.read(path).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} cannot be read as a vocab.txt: UTF-8 text with a piece on each line ({error})."
        ) from error
    return tuple(line.rstrip(_WHITESPACE) for line in text.removesuffix("\n").split("\n"))


def _wordpiece(name: str, pieces: tuple[str, ...], config: dict[str, Any]) -> WordPiece:
    special = _special_tokens(config)
    if special["unk_token"] not in pieces:
        raise InputError(
            f"{name} has no {special['unk_token']} entry, so it is not a WordPiece vocabulary. "
            "Give a BERT vocab.txt, with a piece on each line."
        )
    lowercase = config.get("do_lower_case")
    if lowercase is None:
        words = (piece for piece in pieces if piece[:1] + piece[-1:] not in ("[]", "<>"))
        lowercase = all(word == word.lower() for word in words)
        found = "no capitals, so text is lower-cased" if lowercase else "capitals, so case is kept"
        _log.info("%s does not state its casing. Its entries have %s.", name, found)
    strip_accents = config.get("strip_accents")
    normalizer = BertNormalizer(
        lowercase,
        lowercase if strip_accents is None else strip_accents,
        config.get("tokenize_chinese_chars", True),
    )
    return WordPiece(pieces, normalizer, tuple(special.items()))
