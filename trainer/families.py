"""The checkpoint families that are BERT's encoder under other names, and how they differ."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tokenmill.errors import InputError, listed

WEIGHTS_FILE = "model.safetensors"
# Heads go by the ends of transformers' class names. Only the first has a pooler.
SEQUENCE_HEAD, TOKEN_HEAD = "SequenceClassification", "TokenClassification"
SPAN_HEAD, TEXT_HEAD = "QuestionAnswering", "ConditionalGeneration"


@dataclasses.dataclass(frozen=True)
class Family:
    """Settings and weights go by BERT's names everywhere but in a checkpoint's own files."""

    prefix: str
    architecture: str
    setting_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    weight_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    pooler_activation: str = "tanh"
    has_segments: bool = True
    # RoBERTa's positions start after its padding id, and its head drops out before the pooler too.
    is_roberta: bool = False

    def first_position(self, settings: Mapping[str, Any]) -> int:
        return settings.get("pad_token_id", 1) + 1 if self.is_roberta else 0

    def count_positions(self, settings: Mapping[str, Any]) -> int:
        return settings["max_position_embeddings"] - self.first_position(settings)

    def settings(self, config: Mapping[str, Any]) -> dict[str, Any]:
        renamed = {ours: config[own] for ours, own in self.setting_names.items() if own in config}
        return _DEFAULTS | {k: v for k, v in (dict(config) | renamed).items() if v is not None}

    def weight_name(self, name: str, head: str) -> str:
        """The name that transformers gives a weight in this family's model with that head."""
        if name.startswith("classifier") and head != SEQUENCE_HEAD:
            return name.replace("classifier", "qa_outputs") if head == SPAN_HEAD else name
        name = name if name.startswith("classifier") else f"{self.prefix}.{name}"
        for berts, own in self.weight_names.items():
            name = name.replace(berts, own)
        return name


_DEFAULTS = {
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "position_embedding_type": "absolute",
}

FAMILIES = {
    "bert": Family("bert", "Bert"),
    "distilbert": Family(
        "distilbert",
        "DistilBert",
        setting_names={
            "hidden_size": "dim",
            "intermediate_size": "hidden_dim",
            "num_hidden_layers": "n_layers",
            "num_attention_heads": "n_heads",
            "hidden_act": "activation",
            "hidden_dropout_prob": "dropout",
            "attention_probs_dropout_prob": "attention_dropout",
            "classifier_dropout": "seq_classif_dropout",
        },
        weight_names={
            "distilbert.pooler.dense": "pre_classifier",
            "encoder.layer": "transformer.layer",
            "self.query": "q_lin",
            "self.key": "k_lin",
            "self.value": "v_lin",
            "attention.output.dense": "attention.out_lin",
            "attention.output.LayerNorm": "sa_layer_norm",
            "intermediate.dense": "ffn.lin1",
            "output.dense": "ffn.lin2",
            "output.LayerNorm": "output_layer_norm",
        },
        pooler_activation="relu",
        has_segments=False,
    ),
    "xlm-roberta": Family(
        "roberta",
        "XLMRoberta",
        weight_names={"classifier": "classifier.out_proj", "roberta.pooler": "classifier"},
        is_roberta=True,
    ),
}


def family_of(config: Mapping[str, Any], name: str) -> Family:
    kind = config.get("model_type", "bert")
    if kind not in FAMILIES:
        raise InputError(
            f"{name} is a {kind} model. For this task tokenmill trains: {listed(FAMILIES)}."
        )
    settings = FAMILIES[kind].settings(config)
    for setting, known in (
        ("hidden_act", ("gelu", "relu")),
        ("position_embedding_type", ("absolute",)),
    ):
        if settings[setting] not in known:
            raise InputError(f"{name} has {setting} {settings[setting]}, which tokenmill lacks.")
    return FAMILIES[kind]


def is_bias_or_norm(name: str) -> bool:
    return "bias" in name or "norm" in name.lower()


def is_kernel(name: str) -> bool:
    """Whether a weight is a dense layer's matrix, which PyTorch stores transposed."""
    return not is_bias_or_norm(name) and "embeddings" not in name
