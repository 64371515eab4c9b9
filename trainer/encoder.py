"""BERT with a head. keras-hub's backbone holds the weights, and runs here on packed rows.

Its own forward pass spends time on padding and uses an approximate GELU, which is 1e-2 off. This
one is written in Keras ops alone, so it runs on any Keras backend.
"""

import itertools
import math
from collections.abc import Mapping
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
        self,
        packed: Packed,
        dtype: str = "float32",
        seed: Tensor = None,
        dropout: float | None = None,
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
        self.heads = self.settings["num_attention_heads"]
        self.head_size = self.settings["hidden_size"] // self.heads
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
        for number in range(layers):
            name = f"encoder.layer.{number}"
            if first_tokens_only and number == layers - 1:
                firsts = ops.take(x, packed.first_tokens, axis=0)
                x, context = firsts, self.attend_from(firsts, x, f"{name}.attention.self")
            else:
                context = self.attend(x, f"{name}.attention.self")
            x = x + self.drop(self.dense(context, f"{name}.attention.output.dense"))
            x = self.norm(x, f"{name}.attention.output.LayerNorm")
            inner = self.activate(self.dense(x, f"{name}.intermediate.dense"))
            x = x + self.drop(self.dense(inner, f"{name}.output.dense"))
            x = self.norm(x, f"{name}.output.LayerNorm")
        return x

    def attend(self, x: Tensor, name: str) -> Tensor:
        heads, size = self.heads, self.head_size
        # Softmax cancels the keys' bias, whose gradient would be only rounding noise.
        projections = [
            ops.reshape(self.dense(x, f"{name}.{role}", bias=role != "key"), (-1, size))
            for role in ("query", "key", "value")
        ]
        head, contexts = ops.arange(heads, dtype="int32"), []
        for group in self.packed.groups:
            # One gather both pads the rows and brings the heads forward: [rows, heads, length].
            slots = group.tokens[:, None, :] * heads + head[None, :, None]
            queries, keys, values = (ops.take(each, slots, axis=0) for each in projections)
            scores = ops.einsum("rhqd,rhkd->rhqk", queries * size**-0.5, keys)
            shares = self.share_out(scores, group.mask[:, None, None, :])
            context = ops.reshape(ops.einsum("rhqk,rhkd->rhqd", shares, values), (-1, size))
            length = ops.shape(group.tokens)[1]
            row, place = group.places[:, None] // length, group.places[:, None] % length
            contexts.append(ops.take(context, (row * heads + head) * length + place, axis=0))
        return ops.reshape(ops.concatenate(contexts), (-1, heads * size))

    def attend_from(self, firsts: Tensor, x: Tensor, name: str) -> Tensor:
        """`attend` for each row's first token alone, which is all that a head reads.

        With one query to a row it is cheaper to take the query back through the key weights, and
        to mix the tokens before the value weights, than to project every token.
        """
        heads, size = self.heads, self.head_size
        key, value, bias = (
            ops.cast(self.weights[f"{name}.{role}"], self.dtype)
            for role in ("key.weight", "value.weight", "value.bias")
        )
        queries = ops.reshape(self.dense(firsts, f"{name}.query"), (-1, heads, size))
        queries = ops.einsum("rhd,whd->rhw", queries * size**-0.5, key)
        mixed, totals, start = [], [], 0
        for group in self.packed.groups:
            rows, tokens = ops.shape(group.tokens)[0], ops.take(x, group.tokens, axis=0)
            scores = ops.einsum("rhw,rkw->rhk", queries[start : start + rows], tokens)
            shares = self.share_out(scores, group.mask[:, None, :])
            mixed.append(ops.einsum("rhk,rkw->rhw", shares, tokens))
            totals.append(ops.sum(shares, axis=-1, keepdims=True))  # Not 1, under dropout.
            start += rows
        context = ops.einsum("rhw,whd->rhd", ops.concatenate(mixed), value)
        return ops.reshape(context + ops.concatenate(totals) * bias, (-1, heads * size))

    def share_out(self, scores: Tensor, mask: Tensor) -> Tensor:
        shares = ops.softmax(ops.cast(scores, "float32") + ops.where(mask, 0.0, -1e9))
        return self.drop(ops.cast(shares, self.dtype), "attention_probs_dropout_prob")

    def activate(self, x: Tensor) -> Tensor:
        if self.settings["hidden_act"] == "relu":
            return ops.relu(x)
        return _gelu_for_training(x) if self.seeds else x * _normal_cdf(x)

    def dense(self, x: Tensor, name: str, bias: bool = True) -> Tensor:
        offset = ops.reshape(self.weights[f"{name}.bias"], (-1,))
        kernel = ops.reshape(self.weights[f"{name}.weight"], (-1, offset.shape[0]))
        y = ops.matmul(x, ops.cast(kernel, self.dtype))
        return y + ops.cast(offset, self.dtype) if bias else y

    def norm(self, x: Tensor, name: str) -> Tensor:
        x = ops.cast(x, "float32")
        x = x - ops.mean(x, axis=-1, keepdims=True)
        x = x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + self.settings["layer_norm_eps"])
        return ops.cast(
            x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"], self.dtype
        )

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


def _normal_cdf(x: Tensor) -> Tensor:
    return (ops.erf(x * math.sqrt(0.5)) + 1) * 0.5


@ops.custom_gradient
def _gelu_for_training(x: Tensor) -> Tensor:
    """GELU with its derivative in closed form, which takes half the passes over memory."""
    cdf = _normal_cdf(x)

    def gradient(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
        upstream = arguments[0] if upstream is None else upstream
        return upstream * (cdf + x * ops.exp(x * x * -0.5 - 0.5 * math.log(2 * math.pi)))

    return x * cdf, gradient
