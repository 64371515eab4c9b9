"""BERT with a head. keras-hub's backbone holds the weights, and runs here on packed rows.

Its own forward pass spends time on padding and uses an approximate GELU, which is 1e-2 off. This
one is written in Keras ops alone, so it runs on any Keras backend.
"""

from collections.abc import Mapping
from typing import Any

import keras
import keras_hub
import numpy as np
from keras import ops

from tokenmill.trainer import gradients
from tokenmill.trainer.families import SEQUENCE_HEAD, TOKEN_HEAD, Family, is_kernel
from tokenmill.trainer.network import Exported, Mode, Network, Pass, Tensor
from tokenmill.trainer.packing import Packed, pack


class Encoder(Network):
    def __init__(self, family: Family, config: Mapping[str, Any], head: str, outputs: int) -> None:
        self.head = head
        self.family, self.config, self.settings = family, config, family.settings(config)
        settings, self.positions = self.settings, family.count_positions(self.settings)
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
        classifier = keras.layers.Dense(outputs, dtype="float32")
        classifier.build((None, settings["hidden_size"]))
        self.weights = self._name_weights(classifier)

    def _name_weights(self, classifier: keras.layers.Dense) -> dict[str, keras.Variable]:
        """The weights, under the names that transformers gives BERT's."""
        backbone = self.backbone
        layers = {
            "embeddings.word_embeddings": backbone.token_embedding,
            "embeddings.position_embeddings": backbone.position_embedding,
            "embeddings.LayerNorm": backbone.embeddings_layer_norm,
            **({"pooler.dense": backbone.pooled_dense} if self.head == SEQUENCE_HEAD else {}),
            "classifier": classifier,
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
        return _Pass(self, packed, Mode()).encode(first_tokens_only=False)

    def logits(self, batch: Mapping[str, Tensor], mode: Mode) -> Tensor:
        """The head's output for each row, or each id."""
        run = _Pass(self, packed := pack(batch, mode.groups), mode)
        if self.head != SEQUENCE_HEAD:
            x = run.encode(first_tokens_only=False)
            logits = run.dense(
                run.drop(x, pool="tokens") if self.head == TOKEN_HEAD else x, "classifier"
            )
            return ops.take(ops.cast(logits, "float32"), packed.tokens, axis=0)
        firsts = run.encode(first_tokens_only=True)
        firsts = run.drop(firsts, "classifier_dropout") if self.family.is_roberta else firsts
        pooled = run.dense(firsts, "pooler.dense")
        pooled = keras.activations.get(self.family.pooler_activation)(pooled)
        logits = run.dense(run.drop(pooled, "classifier_dropout"), "classifier")
        return ops.take(ops.cast(logits, "float32"), packed.sorted_rows, axis=0)

    def export(self) -> Exported:
        arrays = {}
        for name, weight in self.weights.items():
            array = weight.numpy()
            if is_kernel(name):
                outputs = np.prod(self.weights[name.removesuffix("weight") + "bias"].shape)
                array = array.reshape(-1, outputs).T
            array = array.ravel() if name.endswith("bias") else array
            arrays[self.family.weight_name(name, self.head)] = array
        names = {
            "model_type": self.config.get("model_type", "bert"),
            "architectures": [f"{self.family.architecture}For{self.head}"],
        }
        return Exported(arrays, {**self.config, **names}, self.family.has_segments)


class _Pass(Pass):
    def __init__(self, encoder: Encoder, packed: Packed, mode: Mode) -> None:
        self.settings, self.family, self.packed = encoder.settings, encoder.family, packed
        heads = self.settings["num_attention_heads"]
        super().__init__(encoder.weights, mode, heads, self.settings["hidden_size"] // heads)
        self.slots = list(map(self.lay_out, packed.groups))

    def encode(self, first_tokens_only: bool) -> Tensor:
        packed, layers = self.packed, self.settings["num_hidden_layers"]
        tables = {
            "word": packed.ids,
            "position": packed.positions + self.family.first_position(self.settings),
        }
        tables |= {"token_type": packed.segment_ids} if self.family.has_segments else {}
        x = sum(
            ops.take(self.weights[f"embeddings.{name}_embeddings.weight"], ids, axis=0)
            for name, ids in tables.items()
        )
        x, pool = self.drop(self.norm(x, "embeddings.LayerNorm"), pool="tokens"), "tokens"
        for number in range(layers):
            name = f"encoder.layer.{number}"
            if first_tokens_only and number == layers - 1:
                firsts = ops.take(x, packed.first_tokens, axis=0)
                x, context = firsts, self.attend_from(firsts, x, f"{name}.attention.self")
                pool = "first tokens"
            else:
                context = self.attend(x, f"{name}.attention.self")
            x = x + self.drop(self.dense(context, f"{name}.attention.output.dense"), pool=pool)
            x = self.norm(x, f"{name}.attention.output.LayerNorm")
            inner = self.activate(self.dense(x, f"{name}.intermediate.dense"))
            x = x + self.drop(self.dense(inner, f"{name}.output.dense"), pool=pool)
            x = self.norm(x, f"{name}.output.LayerNorm")
        return x

    def attend(self, x: Tensor, name: str) -> Tensor:
        heads, size = self.heads, self.head_size
        # Softmax cancels the keys' bias, whose gradient would be only rounding noise.
        projections = [
            ops.reshape(self.dense(x, f"{name}.{role}", bias=role != "key"), (-1, size))
            for role in ("query", "key", "value")
        ]
        padded, contexts = [self.step(gradients.pad, each, self.slots) for each in projections], []
        for number, group in enumerate(self.packed.groups):
            shape = (-1, heads, ops.shape(group.tokens)[1], size)
            queries, keys, values = (ops.reshape(each[number], shape) for each in padded)
            scores = ops.einsum("rhqd,rhkd->rhqk", queries * size**-0.5, keys)
            shares = self.share_out(scores, group.mask[:, None, None, :], pool=number)
            context = ops.reshape(ops.einsum("rhqk,rhkd->rhqd", shares, values), (-1, size))
            contexts.append(self.step(gradients.unpad, context, self.slots[number]))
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

    def share_out(self, scores: Tensor, mask: Tensor, pool: int | None = None) -> Tensor:
        shares = ops.softmax(ops.cast(scores, "float32") + ops.where(mask, 0.0, -1e9))
        return self.drop(ops.cast(shares, self.dtype), "attention_probs_dropout_prob", pool)

    def activate(self, x: Tensor) -> Tensor:
        return (
            ops.relu(x) if self.settings["hidden_act"] == "relu" else self.step(gradients.gelu, x)
        )

    def dense(self, x: Tensor, name: str, bias: bool = True) -> Tensor:
        offset = ops.reshape(self.weights[f"{name}.bias"], (-1,))
        kernel = ops.reshape(self.weights[f"{name}.weight"], (-1, offset.shape[0]))
        y = ops.matmul(x, ops.cast(kernel, self.dtype))
        return y + ops.cast(offset, self.dtype) if bias else y

    def norm(self, x: Tensor, name: str) -> Tensor:
        x = self.step(
            gradients.standardize, ops.cast(x, "float32"), self.settings["layer_norm_eps"]
        )
        return ops.cast(
            x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"], self.dtype
        )

    def drop(self, x: Tensor, setting: str = "hidden_dropout_prob", pool: Any = None) -> Tensor:
        return self.drop_at(
            x, self.settings.get(setting, self.settings["hidden_dropout_prob"]), pool
        )
