"""The constraints in the records' schema: those that follow from the tokenizer, and the user's."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tokenmill import files
from tokenmill.errors import InputError, listed
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms.task import IdFeature
from tokenmill.transforms.vocabulary import Vocabulary

_PRETRAINED_COVERAGE = 0.9
_CHECKED = ("natural_language_domain", "int_domain", "float_domain", "value_count")
# A copy of the stored schema has these too. They describe the records, and constrain nothing.
_DESCRIPTIVE = ("name", "type", "shape", "presence", "annotation", "tensor_representation_group")


def read_schema(path: str | None) -> bytes:
    """Refuses a constraint that would go unchecked."""
    if not path:
        return b""
    try:
        schema = text_format.Parse(files.read(path).decode(), schema_pb2.Schema())
    except (OSError, ValueError, text_format.ParseError) as error:
        raise InputError(
            f"--schema {path} cannot be read as a Schema in text format ({error}). "
            "Start from a dataset's transformed_metadata/schema.pbtxt."
        ) from error
    used = {field.name for part in (schema, *schema.feature) for field, _ in part.ListFields()}
    if unchecked := used.difference(_CHECKED, _DESCRIPTIVE, ["feature"]):
        raise InputError(
            f"--schema {path} has {listed(sorted(unchecked))}, which tokenmill does not check. "
            f"It checks {listed(_CHECKED)}. For the rest, run TFDV on the dataset's stats/."
        )
    return schema.SerializeToString()


@dataclasses.dataclass(frozen=True)
class Rules:
    spec: PreprocessSpec
    tokenizer: Vocabulary
    asset: str  # The key of the file that lists the pieces.
    is_pretrained: bool

    def add_to(
        self, schema: schema_pb2.Schema, id_features: Mapping[str, IdFeature], own: bytes
    ) -> schema_pb2.Schema:
        """The user's schema overrules what follows from the tokenizer, and options overrule both."""
        stored = {feature.name: feature for feature in schema.feature}
        for name, feature in id_features.items():
            if not stored[name].HasField("natural_language_domain"):
                stored[name].natural_language_domain.CopyFrom(self._derive(feature))
        for feature in schema_pb2.Schema.FromString(own).feature:
            self._check_fit(feature, stored, id_features)
            self._overrule(stored[feature.name], feature)
        for domain in (stored[name].natural_language_domain for name in id_features):
            for option in ("min_coverage", "min_avg_token_length"):
                if (value := getattr(self.spec, option)) is not None:
                    setattr(domain.coverage, option, value)
            if self.spec.min_coverage == 0:
                self._drop_rules(domain, [self.tokenizer.unk_id])
        return schema

    def _derive(self, feature: IdFeature) -> schema_pb2.NaturalLanguageDomain:
        tokenizer, limit = self.tokenizer, getattr(self.spec, feature.limit)
        pieces, padding = tokenizer.pieces, tokenizer.special_id("pad_token")
        unknown = pieces[tokenizer.unk_id]
        domain = schema_pb2.NaturalLanguageDomain(
            vocabulary=self.asset,
            coverage={
                "min_coverage": _PRETRAINED_COVERAGE * self.is_pretrained,
                "min_avg_token_length": 1,
                "excluded_string_tokens": [t for t in tokenizer.specials if t != unknown],
                "oov_string_tokens": [unknown],
            },
            sequence_length_constraints={
                "excluded_string_value": [] if padding is None else [pieces[padding]],
                "max_sequence_length": limit,
            },
        )
        if feature.specials is None:
            return domain
        always = not feature.may_lack_specials
        bounds = {t: (n * always, n) for t, n in collections.Counter(feature.specials).items()}
        if padding is not None:
            bounds.setdefault(padding, (0, limit - len(feature.specials) * always))
        if self.is_pretrained or self.spec.min_coverage:
            bounds[tokenizer.unk_id] = 0, max(0, limit - len(feature.specials) - 1)
        for token, (least, most) in bounds.items():
            domain.token_constraints.add(
                string_value=pieces[token],
                min_per_sequence=least,
                max_per_sequence=most,
                min_fraction_of_sequences=min(least, 1),
                max_fraction_of_sequences=1,
            )
        return domain

    def _check_fit(
        self, feature: schema_pb2.Feature, stored: Mapping[str, Any], id_features: Iterable[str]
    ) -> None:
        source, name = f"--schema {self.spec.schema}", feature.name
        if name not in stored:
            raise InputError(f'{source} names "{name}". The records have: {listed(stored)}.')
        if feature.HasField("natural_language_domain") and name not in id_features:
            raise InputError(
                f'{source} gives "{name}" a natural_language_domain, which only fits token ids: '
                f"{listed(id_features)}."
            )
        if feature.HasField("value_count") and stored[name].HasField("shape"):
            raise InputError(f'{source} gives "{name}" a value_count, and its shape is fixed.')
        is_numeric = feature.HasField("int_domain") or feature.HasField("float_domain")
        if is_numeric and (name in id_features or stored[name].type == schema_pb2.BYTES):
            raise InputError(f'{source} gives "{name}" a range, and it does not hold numbers.')
        for rule in feature.natural_language_domain.token_constraints:
            if token_of(rule, self.tokenizer) is None:
                raise InputError(
                    f'{source} has a rule for "{rule.string_value or rule.int_value}", which is '
                    "not in the vocabulary. `tokenmill tokenize --pieces` shows how text is cut."
                )

    def _overrule(self, stored: schema_pb2.Feature, own: schema_pb2.Feature) -> None:
        """A token's rule replaces ours for that token, and a list of tokens replaces our list."""
        if own.HasField("natural_language_domain"):
            ours, theirs = stored.natural_language_domain, own.natural_language_domain
            self._drop_rules(ours, [token_of(r, self.tokenizer) for r in theirs.token_constraints])
            theirs.ClearField("vocabulary")
            for part in ("coverage", "sequence_length_constraints"):
                for field, _ in getattr(theirs, part).ListFields():
                    getattr(ours, part).ClearField(field.name)
        for name in filter(own.HasField, _CHECKED):
            getattr(stored, name).MergeFrom(getattr(own, name))

    def _drop_rules(self, domain: schema_pb2.NaturalLanguageDomain, tokens: list[Any]) -> None:
        for rule in list(domain.token_constraints):
            if token_of(rule, self.tokenizer) in tokens:
                domain.token_constraints.remove(rule)


def token_of(rule: schema_pb2.SequenceValueConstraints, tokenizer: Vocabulary) -> int | None:
    if rule.HasField("string_value"):
        return tokenizer.ids.get(rule.string_value)
    return rule.int_value if 0 <= rule.int_value < len(tokenizer.pieces) else None


@dataclasses.dataclass(frozen=True)
class Domain:
    """A feature's natural_language_domain, with its tokens as ids."""

    proto: schema_pb2.NaturalLanguageDomain
    excluded: list[int]  # From the coverage.
    unknown: list[int]
    padding: list[int]
    watched: list[int]  # Counted in each sequence.

    @classmethod
    def of(cls, schema: schema_pb2.Schema, name: str, tokenizer: Vocabulary) -> "Domain":
        def ids(pieces: Iterable[str]) -> list[int]:
            return [tokenizer.ids[piece] for piece in pieces if piece in tokenizer.ids]

        proto = next(f.natural_language_domain for f in schema.feature if f.name == name)
        coverage, lengths = proto.coverage, proto.sequence_length_constraints
        excluded = [*ids(coverage.excluded_string_tokens), *coverage.excluded_int_tokens]
        padding = [*ids(lengths.excluded_string_value), *lengths.excluded_int_value]
        unknown = ids(coverage.oov_string_tokens)
        ruled: Any = [token_of(rule, tokenizer) for rule in proto.token_constraints]
        watched = sorted({*ids(tokenizer.specials), *unknown, *padding, *ruled})
        return cls(proto, excluded, unknown, padding, watched)
