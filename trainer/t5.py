"""T5. keras-hub's layers hold the weights, and runs here on packed rows or a token at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from keras_hub.src.models.t5.t5_layer_norm import T5LayerNorm
from keras_hub.src.models.t5.t5_transformer_layer import T5TransformerLayer

from tokenmill.trainer import decoding, gradients, packing
from tokenmill.trainer.families import TEXT_HEAD, is_bias_or_norm
from tokenmill.trainer.network import Exported, Mode, Network, Pass, Tensor
from tokenmill.transforms import features

WORDS, OUTPUT_WORDS = "shared.weight", "lm_head.weight"
ACTIVATIONS = {"relu": ops.relu, "gated-relu": ops.relu, "gated-gelu": ops.gelu}
DEFAULTS: dict[str, Any] = {
    "dropout_rate": 0.1,
    "layer_norm_epsilon": 1e-6,
    "feed_forward_proj": "relu",
    "relative_attention_num_buckets": 32,
    "relative_attention_max_distance": 128,
}
# From a block's normed tokens and the name of its attention, to what they attended to.
Attend = Callable[[Tensor, str], Tensor]


def is_kernel(name: str) -> bool:
    return name != WORDS and not is_bias_or_norm(name)


class T5(Network):
    positions = 1 << 31  # Its positions are relative.

    def __init__(self, config: Mapping[str, Any], is_tied: bool) -> None:
        self.config, self.is_tied = config, is_tied
        self.settings = settings = DEFAULTS | {k: v for k, v in config.items() if v is not None}
        # transformers has said this in two ways.
        self.scales_output = config.get(
            "scale_decoder_outputs", config.get("tie_word_embeddings", True)
        )
        depth = settings["num_layers"]
        self.depths = {"encoder": depth, "decoder": settings.get("num_decoder_layers", depth)}
        # A T5Backbone would trace its own forward pass twice over, which takes ten seconds.
        self.blocks = {
            stack: [self._block(stack, number) for number in range(depth)]
            for stack, depth in self.depths.items()
        }
        self.weights = self._make_weights()

    def _block(self, stack: str, number: int) -> T5TransformerLayer:
        settings = self.settings
        return T5TransformerLayer(
            is_decoder=stack == "decoder",
            hidden_dim=settings["d_model"],
            intermediate_dim=settings["d_ff"],
            key_value_dim=settings["d_kv"],
            dropout=0,
            activation=None,
            layer_norm_epsilon=settings["layer_norm_epsilon"],
            num_heads=settings["num_heads"],
            use_gated_activation=settings["feed_forward_proj"].startswith("gated"),
            use_relative_attention_bias=number == 0,
            dtype="float32",
        )

    def _make_weights(self) -> dict[str, keras.Variable]:
        """The weights, under the names that transformers gives them."""
        settings, named = self.settings, {}
        size, width = settings["vocab_size"], settings["d_model"]
        layers = {"shared": keras.layers.Embedding(size, width, "zeros", dtype="float32")}
        if not self.is_tied:
            layers["lm_head"] = keras.layers.Dense(size, use_bias=False, dtype="float32")
        for stack, blocks in self.blocks.items():
            bias = blocks[0].self_attention.relative_attention_bias
            named[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"] = bias
            layers[f"{stack}.final_layer_norm"] = T5LayerNorm(dtype="float32")
            for number, block in enumerate(blocks):
                layers |= {f"{stack}.block.{number}.layer.{k}": v for k, v in _parts(block).items()}
        inputs = {"o": settings["num_heads"] * settings["d_kv"], "wo": settings["d_ff"]}
        for name, layer in layers.items():
            layer.build((None, inputs.get(name.rpartition(".")[2], width)))
        return named | {f"{name}.weight": layer.weights[0] for name, layer in layers.items()}

    def token_logits(self, batch: Mapping[str, Tensor], mode: Mode) -> Tensor:
        """The logits for each target token that is not padding, given the true ones before it."""
        run, targets = _Pass(self, mode), batch[features.TARGET_IDS]
        source, memory = run.encode(batch[features.IDS], batch[features.MASK])
        target = packing.as_group(batch[features.TARGET_MASK])
        length, start = ops.shape(targets)[1], self.settings["decoder_start_token_id"]
        before = ops.pad(targets, [[0, 0], [1, 0]], constant_values=start)[:, :-1]
        is_past = ops.arange(length)[None, :] <= ops.arange(length)[:, None]
        bias = run.position_bias("decoder", length, length) + ops.where(is_past, 0.0, -1e9)
        x = run.stack(
            "decoder",
            ops.take(ops.ravel(before), target.places),
            run.attention(target, target, bias),
            run.attention(target, source, _hide_padding(source), memory),
        )
        return run.choose_words(x)

    def logits(self, batch: Mapping[str, Tensor], mode: Mode) -> Tensor:
        """Only each target token's own log-probability: all of them would take gigabytes."""
        target = packing.as_group(batch[features.TARGET_MASK])
        ids = ops.take(ops.ravel(batch[features.TARGET_IDS]), target.places)
        losses = ops.sparse_categorical_crossentropy(
            ids, self.token_logits(batch, mode), from_logits=True
        )
        return -ops.take(losses, target.tokens)

    def start_writing(self, ids: Tensor, mask: Tensor) -> tuple[decoding.Step, Any]:
        """Encodes the sources, and gives the step function and its first state: an empty cache."""
        run, count = _Pass(self, Mode()), ops.shape(ids)[0]
        heads, size = run.heads, run.head_size
        source, memory = run.encode(ids, mask)
        names = [f"decoder.block.{number}.layer" for number in range(self.depths["decoder"])]
        slots, padding = run.lay_out(source), _hide_padding(source)
        # All of a row's beams read one copy of these.
        sources = {
            name: [run.by_row(run.dense(memory, f"{name}.{r}"), source, slots) for r in "kv"]
            for name in (f"{name}.1.EncDecAttention" for name in names)
        }

        def step(tokens: Tensor, rows: Tensor, position: Tensor, cache: Any) -> tuple[Tensor, Any]:
            cache, bias = dict(cache), run.position_bias("decoder", 1, position + 1, position)
            seat, seated = decoding.seats(rows, count)

            def to_own_past(x: Tensor, name: str) -> Tensor:
                query, *new = (
                    ops.reshape(run.dense(x, f"{name}.{role}"), (-1, heads, 1, size))
                    for role in "qkv"
                )
                pairs = zip(cache[name], new, strict=True)
                keys, values = cache[name] = [tf.concat(both, axis=2) for both in pairs]
                return ops.reshape(run.mix(query, keys, values, bias), (-1, heads * size))

            def to_source(x: Tensor, name: str) -> Tensor:
                queries = ops.reshape(run.dense(x, f"{name}.q"), (-1, heads, size))
                queries = tf.transpose(tf.gather(queries, tf.maximum(seated, 0)), [0, 2, 1, 3])
                keys, values = sources[name]
                mixed = tf.transpose(run.mix(queries, keys, values, padding), [0, 2, 1, 3])
                return tf.reshape(
                    tf.gather_nd(mixed, tf.stack([rows, seat], 1)), [-1, heads * size]
                )

            return run.choose_words(run.stack("decoder", tokens, to_own_past, to_source)), cache

        empty = tf.zeros([count, heads, 0, size])
        return step, {f"{name}.0.SelfAttention": [empty, empty] for name in names}

    def export(self) -> Exported:
        arrays = {n: w.numpy().T if is_kernel(n) else w.numpy() for n, w in self.weights.items()}
        # To transformers 4, tied words mean a scaled output.
        ties = self.is_tied and self.scales_output
        arrays |= {} if ties else {OUTPUT_WORDS: arrays.get(OUTPUT_WORDS, arrays[WORDS])}
        config = {k: v for k, v in self.config.items() if k != "task_specific_params"} | {
            "architectures": [f"T5For{TEXT_HEAD}"],
            "is_encoder_decoder": True,
            "tie_word_embeddings": ties,
            "scale_decoder_outputs": self.scales_output,
        }
        return Exported({n: np.asarray(a) for n, a in arrays.items()}, config, has_segments=False)


def _parts(block: keras.Layer) -> dict[str, keras.Layer]:
    attentions = {"SelfAttention": "self_attention"}
    attentions |= {"EncDecAttention": "cross_attention"} if block.is_decoder else {}
    parts = {}
    for number, (theirs, own) in enumerate(attentions.items()):
        parts[f"{number}.layer_norm"] = getattr(block, f"{own}_layer_norm")
        for role in ("query", "key", "value", "output"):
            parts[f"{number}.{theirs}.{role[0]}"] = getattr(
                getattr(block, own), f"{role}_projector"
            )
    dense = {"wi": block.input_projector}
    if block.use_gated_activation:
        dense = {"wi_0": block.input_projector, "wi_1": block.gate_projector}
    dense["wo"] = block.output_projector
    parts[f"{len(attentions)}.layer_norm"] = block.layer_norm
    return parts | {f"{len(attentions)}.DenseReluDense.{n}": layer for n, layer in dense.items()}


def _hide_padding(group: packing.Group) -> Tensor:
    return ops.where(group.mask, 0.0, -1e9)[:, None, None, :]


class _Pass(Pass):
    """The sum that runs through the layers stays in float32: T5's outgrows float16."""

    def __init__(self, model: T5, mode: Mode) -> None:
        self.model, self.settings = model, model.settings
        super().__init__(model.weights, mode, self.settings["num_heads"], self.settings["d_kv"])

    def encode(self, ids: Tensor, mask: Tensor) -> tuple[packing.Group, Tensor]:
        source, length = packing.as_group(mask), ops.shape(ids)[1]
        bias = self.position_bias("encoder", length, length) + _hide_padding(source)
        packed = ops.take(ops.ravel(ids), source.places)
        return source, self.stack("encoder", packed, self.attention(source, source, bias))

    def stack(self, stack: str, ids: Tensor, *attentions: Attend) -> Tensor:
        x = self.drop(ops.take(self.weights[WORDS], ids, axis=0), stack)
        for number in range(self.model.depths[stack]):
            block = f"{stack}.block.{number}.layer"
            for place, attend in enumerate(attentions):
                name = f"{block}.{place}.{('SelfAttention', 'EncDecAttention')[place]}"
                mixed = attend(self.norm(x, f"{block}.{place}.layer_norm"), name)
                x = x + ops.cast(self.drop(self.dense(mixed, f"{name}.o"), (stack, "o")), "float32")
            name = f"{block}.{len(attentions)}"
            x = x + self.drop(self.feed(self.norm(x, f"{name}.layer_norm"), name, stack), stack)
        return self.drop(self.norm(x, f"{stack}.final_layer_norm"), (stack, "o"))

    def feed(self, x: Tensor, layer: str, stack: str) -> Tensor:
        name, kind = f"{layer}.DenseReluDense", self.settings["feed_forward_proj"]
        wide = "float32" if self.dtype == "float16" else self.dtype
        if kind.startswith("gated"):
            gate, inner = (ops.cast(self.dense(x, f"{name}.wi_{n}"), wide) for n in (0, 1))
            inner = ACTIVATIONS[kind](gate) * inner
        else:
            inner = ACTIVATIONS[kind](ops.cast(self.dense(x, f"{name}.wi"), wide))
        return ops.cast(self.dense(self.drop(inner, (stack, "inner")), f"{name}.wo"), "float32")

    def attention(
        self, asking: packing.Group, asked: packing.Group, bias: Tensor, memory: Tensor = None
    ) -> Attend:
        """Among whole rows: to their own tokens, or to `memory`."""
        own, other, pool = self.lay_out(asking), self.lay_out(asked), object()

        def attend(x: Tensor, name: str) -> Tensor:
            queries, read = self.by_row(self.dense(x, f"{name}.q"), asking, own), memory
            keys, values = (
                self.by_row(self.dense(x if read is None else read, f"{name}.{r}"), asked, other)
                for r in "kv"
            )
            mixed = ops.reshape(self.mix(queries, keys, values, bias, pool), (-1, self.head_size))
            mixed = self.step(gradients.unpad, mixed, own)
            return ops.reshape(mixed, (-1, self.heads * self.head_size))

        return attend

    def by_row(self, x: Tensor, group: packing.Group, slots: gradients.Slots) -> Tensor:
        (padded,) = self.step(gradients.pad, ops.reshape(x, (-1, self.head_size)), [slots])
        return ops.reshape(padded, (-1, self.heads, ops.shape(group.tokens)[1], self.head_size))

    def mix(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, pool: Any = None
    ) -> Tensor:
        scores = ops.cast(ops.einsum("rhqd,rhkd->rhqk", queries, keys), "float32")
        shares = self.drop(ops.cast(ops.softmax(scores + bias), self.dtype), pool)
        return ops.einsum("rhqk,rhkd->rhqd", shares, values)

    def position_bias(self, stack: str, queries: Tensor, keys: Tensor, first: Tensor = 0) -> Tensor:
        return self.model.blocks[stack][0].self_attention.compute_bias(queries, keys, first)

    def choose_words(self, x: Tensor) -> Tensor:
        x = x * self.settings["d_model"] ** -0.5 if self.model.scales_output else x
        if not self.model.is_tied:
            return ops.cast(self.dense(x, OUTPUT_WORDS.removesuffix(".weight")), "float32")
        words = ops.cast(self.weights[WORDS], x.dtype)
        return ops.cast(ops.einsum("tw,vw->tv", x, words), "float32")

    def dense(self, x: Tensor, name: str) -> Tensor:
        return ops.matmul(x, ops.cast(self.weights[f"{name}.weight"], x.dtype))

    def norm(self, x: Tensor, name: str) -> Tensor:
        x = self.step(gradients.standardize, x, self.settings["layer_norm_epsilon"], False)
        return ops.cast(x * self.weights[f"{name}.weight"], self.dtype)

    def drop(self, x: Tensor, pool: Any) -> Tensor:
        return self.drop_at(x, self.settings["dropout_rate"], pool)
