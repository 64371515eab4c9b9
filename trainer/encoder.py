"""BERT with a head. keras-hub's backbone holds the weights, and runs here on packed rows.

Its own forward pass spends time on padding and uses an approximate GELU, which is 1e-2 off. This
one is written in Keras ops alone, so it runs on any Keras backend.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import keras
import keras_hub
from keras import ops

from tokenmill.trainer.families import Family
from tokenmill.trainer.packing import Packed

Tensor = Any


class Encoder:
    def __init__(self, family: Family, config: Mapping[str, Any], outputs: int) -> None:
        self.family, self.config, self.settings = family, config, family.settings(config)
        settings = self.settings
        self.backbone = keras_hub.models.BertBackbone(
            vocabulary_size=settings["vocab_size"],
            num_layers=settings["num_hidden_layers"],
            num_heads=settings["num_attention_heads"],
            hidden_dim=settings["hidden_size"],
            intermediate_dim=settings["intermediate_size"],
            max_sequence_length=settings["max_position_embeddings"],
            num_segments=settings["type_vocab_size"],
            dtype="float32",
        )
        head = keras.layers.Dense(outputs, dtype="float32")
        head.build((None, settings["hidden_size"]))
        self.weights = self._name_weights(head)

    def _name_weights(self, head: keras.layers.Dense) -> dict[str, keras.Variable]:
        """The weights, under the names that transformers gives BERT's."""
        backbone = self.backbone
        layers = {
            "embeddings.word_embeddings": backbone.token_embedding,
            "embeddings.position_embeddings": backbone.position_embedding,
            "embeddings.LayerNorm": backbone.embeddings_layer_norm,
            "pooler.dense": backbone.pooled_dense,
            "classifier": head,
        }
        if self.family.has_segments:
            layers["embeddings.token_type_embeddings"] = backbone.segment_embedding
        for number, block in enumerate(backbone.transformer_layers):
            attention = block._self_attention_layer
            parts = {
                "attention.self.query": attention.query_dense,
                "attention.self.key": attention.key_dense,
                "attention.self.value": attention.value_dense,
                "attention.output.dense": attention.output_dense,
                "attention.output.LayerNorm": block._self_attention_layer_norm,
                "intermediate.dense": block._feedforward_intermediate_dense,
                "output.dense": block._feedforward_output_dense,
                "output.LayerNorm": block._feedforward_layer_norm,
            }
            layers |= {f"encoder.layer.{number}.{name}": part for name, part in parts.items()}
        return {
            f"{name}.{role}": weight
            for name, layer in layers.items()
            for role, weight in zip(("weight", "bias"), layer.weights, strict=False)
        }

    def hidden_states(self, packed: Packed) -> Tensor:
        """The last layer's vector for each packed token."""
        return _Pass(self, packed, "float32", None, None).encode(first_tokens_only=False)

    def logits(
        self, packed: Packed, dtype: str = "float32", seed: Tensor = None, dropout: float | None = None
    ) -> Tensor:
        """The head's output for each row. A seed turns dropout on: the checkpoint's, or `dropout`."""
        run = _Pass(self, packed, dtype, seed, dropout)
        pooled = run.dense(run.encode(first_tokens_only=True), "pooler.dense")
        pooled = keras.activations.get(self.family.pooler_activation)(pooled)
        logits = run.dense(run.drop(pooled, "classifier_dropout"), "classifier")
        return ops.take(ops.cast(logits, "float32"), packed.sorted_rows, axis=0)


class _Pass:
    """One forward pass. Norms and softmax stay in float32 at any precision."""

    def __init__(
        self, encoder: Encoder, packed: Packed, dtype: str, seed: Tensor, dropout: float | None
    ) -> None:
        self.weights, self.settings, self.family = encoder.weights, encoder.settings, encoder.family
        self.packed, self.dtype, self.dropout = packed, dtype, dropout
        self.seeds = None if seed is None else _Seeds(seed)

    def encode(self, first_tokens_only: bool) -> Tensor:
        packed, layers = self.packed, self.settings["num_hidden_layers"]
        tables = {"word": packed.ids, "position": packed.positions}
        tables |= {"token_type": packed.segment_ids} if self.family.has_segments else {}
        x = sum(
            ops.take(self.weights[f"embeddings.{name}_embeddings.weight"], ids, axis=0)
            for name, ids in tables.items()
        )
        x = self.drop(self.norm(x, "embeddings.LayerNorm"))
        activation: Callable = _gelu if self.settings["hidden_act"] == "gelu" else ops.relu
        for number in range(layers):
            name = f"encoder.layer.{number}"
            # A head on the first token needs nothing else from the last layer but keys and values.
            is_narrowed = first_tokens_only and number == layers - 1
            queried = ops.take(x, packed.first_tokens, axis=0) if is_narrowed else x
            context = self.attend(queried, x, f"{name}.attention.self", is_narrowed)
            x = queried + self.drop(self.dense(context, f"{name}.attention.output.dense"))
            x = self.norm(x, f"{name}.attention.output.LayerNorm")
            inner = activation(self.dense(x, f"{name}.intermediate.dense"))
            x = x + self.drop(self.dense(inner, f"{name}.output.dense"))
            x = self.norm(x, f"{name}.output.LayerNorm")
        return x

    def attend(self, queried: Tensor, x: Tensor, name: str, is_narrowed: bool) -> Tensor:
        heads, width = self.settings["num_attention_heads"], self.settings["hidden_size"]
        size = width // heads
        # Softmax cancels the keys' bias, whose gradient would be only rounding noise.
        queries, keys, values = (
            ops.reshape(projected, (-1, size))
            for projected in (
                self.dense(queried, f"{name}.query") * (1 / math.sqrt(size)),
                self.dense(x, f"{name}.key", bias=False),
                self.dense(x, f"{name}.value"),
            )
        )
        head = ops.arange(heads, dtype="int32")
        contexts, rows_before = [], 0
        for group in self.packed.groups:
            rows, length = ops.shape(group.tokens)
            # One gather both pads the rows and brings the heads forward: [rows, heads, length].
            slots = query_slots = group.tokens[:, None, :] * heads + head[None, :, None]
            if is_narrowed:
                own_rows = rows_before + ops.arange(rows, dtype="int32")
                query_slots = own_rows[:, None, None] * heads + head[None, :, None]
            scores = ops.einsum(
                "rhqd,rhkd->rhqk", ops.take(queries, query_slots, axis=0), ops.take(keys, slots, axis=0)
            )
            scores = ops.cast(scores, "float32") + ops.where(group.mask, 0.0, -1e9)[:, None, None, :]
            shares = self.drop(ops.cast(ops.softmax(scores), self.dtype), "attention_probs_dropout_prob")
            context = ops.einsum("rhqk,rhkd->rhqd", shares, ops.take(values, slots, axis=0))
            if not is_narrowed:
                row, place = group.places // length, group.places % length
                back = (row[:, None] * heads + head) * length + place[:, None]
                context = ops.take(ops.reshape(context, (-1, size)), back, axis=0)
            contexts.append(ops.reshape(context, (-1, width)))
            rows_before += rows
        return ops.concatenate(contexts)

    def dense(self, x: Tensor, name: str, bias: bool = True) -> Tensor:
        offset = ops.reshape(self.weights[f"{name}.bias"], (-1,))
        kernel = ops.reshape(self.weights[f"{name}.weight"], (-1, offset.shape[0]))
        y = ops.matmul(x, ops.cast(kernel, self.dtype))
        return y + ops.cast(offset, self.dtype) if bias else y

    def norm(self, x: Tensor, name: str) -> Tensor:
        x = ops.cast(x, "float32")
        x = x - ops.mean(x, axis=-1, keepdims=True)
        x = x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + self.settings["layer_norm_eps"])
        return ops.cast(x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"], self.dtype)

    def drop(self, x: Tensor, setting: str = "hidden_dropout_prob") -> Tensor:
        rate = self.settings.get(setting, self.settings["hidden_dropout_prob"])
        rate = rate if self.dropout is None else self.dropout
        return keras.random.dropout(x, rate, seed=self.seeds) if self.seeds and rate else x


class _Seeds(keras.random.SeedGenerator):
    """Counts up from a seed that is a tensor, where Keras's own keeps its count in a variable."""

    def __init__(self, seed: Tensor) -> None:
        self._seed, self._draws = seed, itertools.count()

    def next(self, ordered: bool = True) -> Tensor:
        return self._seed + ops.array([0, next(self._draws)], "int32")


def _gelu(x: Tensor) -> Tensor:
    return ops.gelu(x, approximate=False)
