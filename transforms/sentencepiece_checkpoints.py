"""SentencePiece from a .model file, or from a checkpoint that has one."""

from tokenmill import files
from tokenmill.errors import InputError, listed
from tokenmill.transforms import sentencepiece_model as proto
from tokenmill.transforms.sentencepiece import LAYOUTS, PLAIN, T5, XLM_ROBERTA, SentencePiece
from tokenmill.transforms.tokenizer_settings import Settings

MODEL_FILES = ("sentencepiece.bpe.model", "spiece.model", "sentencepiece.model", "tokenizer.model")
_FAMILIES = {"xlmroberta": XLM_ROBERTA, "t5": T5, "mt5": T5}


def from_file(path: str, layout: str = PLAIN) -> SentencePiece:
    try:
        model = files.read(path)
        vocabulary = SentencePiece.of(model, layout)
    except (OSError, RuntimeError, ValueError) as error:
        problem = "cannot be read as" if files.exists(path) else "does not exist. It should be"
        raise InputError(
            f"{path} {problem} a SentencePiece model: the .model file that spm_train or "
            "`tokenmill vocab` writes."
        ) from error
    if proto.Model.FromString(model).trainer.algorithm not in (proto.UNIGRAM, proto.BPE):
        raise InputError(f"{path} is a word or char model. Give a unigram or a BPE one.")
    return vocabulary


def read(settings: Settings) -> SentencePiece | None:
    """Returns None for a checkpoint of another kind."""
    checkpoint, layout = settings.checkpoint, _FAMILIES.get(settings.family)
    path = next(filter(None, map(checkpoint.path, MODEL_FILES)), None)
    if not path and (layout or (settings.is_generic and settings.algorithm == "Unigram")):
        raise InputError(
            f"{checkpoint.name} lacks its SentencePiece model, a file named one of: "
            f"{listed(MODEL_FILES)}. Copy it there from the checkpoint that this one was made from."
        )
    if not path or not (layout or settings.is_generic or not settings.family):
        return None
    if not settings.full:
        vocabulary = from_file(path, layout or PLAIN).followed_by(
            _usual_additions(settings, layout)
        )
        return vocabulary.lowercased() if settings.config.get("do_lower_case") else vocabulary
    # Where there is a tokenizer.json, transformers goes by that, whatever do_lower_case says.
    normalizer, pieces = settings.full.get("normalizer") or {}, settings.pieces()
    steps = {step.get("type") for step in normalizer.get("normalizers", [normalizer])}
    if not steps <= {None, "Lowercase", "Precompiled", "Replace", "Strip", "Prepend"}:
        return None
    for candidate in [layout] if layout else LAYOUTS:
        own = from_file(path, candidate)
        if pieces[: len(own.pieces)] != own.pieces:
            continue
        vocabulary = own.followed_by(pieces[len(own.pieces) :])
        if layout or settings.joins_as(vocabulary):
            return vocabulary.lowercased() if "Lowercase" in steps else vocabulary
    return None


def _usual_additions(settings: Settings, layout: str | None) -> list[str]:
    if layout == T5:
        return [f"<extra_id_{n}>" for n in reversed(range(settings.config.get("extra_ids", 100)))]
    return ["<mask>"] if layout == XLM_ROBERTA else []
