"""T5's first weights: a checkpoint's, or new ones."""

from typing import Any

import numpy as np

from tokenmill.errors import InputError
from tokenmill.trainer import scratch, t5
from tokenmill.trainer.start import Start

_FIXED = ("relative_attention_num_buckets", "relative_attention_max_distance")  # By keras-hub.


class T5Start(Start):
    def configure(self, size: scratch.Size) -> dict[str, Any]:
        return {
            "model_type": "t5",
            "vocab_size": len(self.dataset.tokenizer.pieces),
            "num_layers": size.layers,
            "d_model": size.width,
            "num_heads": size.width // 32,
            "d_kv": 32,
            "d_ff": 4 * size.width,
            # T5's own large, scaled-down words suit Adafactor. Adam moves small ones much sooner.
            "scale_decoder_outputs": False,
        }

    def check_config(self) -> None:
        settings = t5.DEFAULTS | self.config
        if (kind := settings.get("model_type", "bert")) != "t5":
            raise InputError(
                f"{self.name} is a {kind} model, and --task seq2seq needs a T5. Preprocess with "
                "--tokenizer google-t5/t5-small, say, or pass --model tiny to start from scratch."
            )
        known = {name: [t5.DEFAULTS[name]] for name in _FIXED}
        for name, values in (known | {"feed_forward_proj": list(t5.ACTIVATIONS)}).items():
            if settings[name] not in values:
                raise InputError(f"{self.name} has {name} {settings[name]}, which tokenmill lacks.")

    def build(self) -> t5.T5:
        arrays, self.arrays, tokenizer = self.arrays, {}, self.dataset.tokenizer
        if (words := arrays.get("encoder.embed_tokens.weight", self.words)) is not None:
            arrays.setdefault(t5.WORDS, words)
        output = arrays.get(t5.OUTPUT_WORDS)
        special_ids = {
            "pad_token_id": tokenizer.pad_id,
            "decoder_start_token_id": tokenizer.pad_id,
            "eos_token_id": tokenizer.end_id,
        }
        is_tied = output is None or np.array_equal(output, arrays[t5.WORDS])
        model = t5.T5(self.config | special_ids, is_tied)
        for name, weight in model.weights.items():
            array = arrays.pop(name, None)
            if array is None and self.size:
                weight.assign(self._initial(name, weight.shape))
            else:
                self.fill(name, weight, array, t5.is_kernel(name))
        return model

    def _initial(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if "relative_attention_bias" not in name:
            return scratch.initial(name, shape, self.seed)
        # These alone tell the model where a token is, so they start large enough to be felt.
        return scratch.draw(name, shape, self.seed, spread=1)
