"""Sequence to sequence: the loss of each target token, and the texts that a search writes."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.spec import MOST_BEAMS, MOST_NEW_TOKENS, DecodeSpec, PredictSpec
from tokenmill.trainer import by_length, decoding, next_tokens
from tokenmill.trainer.task import Result, Run, Task
from tokenmill.transforms.features import IDS, MASK, TARGET_IDS, TARGET_MASK, TARGET_TEXT, Tensors
from tokenmill.transforms.vocabulary import Vocabulary

# The inputs of the `generate` signature beside the text, and what they are if nobody gives them.
_OPTIONS: dict[str, Any] = {
    "beams": np.int32(1),
    "per_node_beams": np.int32(MOST_BEAMS),
    "max_new_tokens": np.int32(MOST_NEW_TOKENS),
    "length_penalty": np.float32(1),
    "n_best": np.int32(1),
    "top_p": np.float32(1),
    "temperature": np.float32(0),
    "seed": np.int64(0),
    "allowed_characters": np.str_(""),
}
_OPTION_SPECS = [tf.TensorSpec([], tf.as_dtype(v.dtype), name) for name, v in _OPTIONS.items()]


class Seq2seq(Task):
    LEARNING_RATE = 1e-4
    METRICS = {"chrf": 1, "bleu": 1, "exact_match": 1, "loss": -1}
    FED = (IDS, MASK, TARGET_IDS, TARGET_MASK)
    TARGETS = {TARGET_IDS: tf.TensorSpec([None, None], tf.int64)}
    FEATURES = {TARGET_TEXT: tf.io.FixedLenFeature([], tf.string)}
    OBVIOUS_TEXT = (("source",), ("input",), ("src",))

    def configure(self, spec: DecodeSpec, data_spec: Mapping[str, Any]) -> None:
        """Options that `train` was given are stored, and so hold for later commands."""
        given = {"max_new_tokens": min(data_spec["max_target_length"], MOST_NEW_TOKENS)}
        given |= self.training.get("decoding", {})
        if spec.top_p is not None and not given.get("temperature"):
            given["temperature"] = 1.0
        given |= spec.decoding
        self.training = {**self.training, "decoding": given}
        asked = {"n_best": getattr(spec, "n_best", None) or 1, "seed": spec.seed}
        self._options: dict[str, Any] = _OPTIONS | given | asked
        if asked["n_best"] > self._options["beams"]:
            raise InputError(
                f"--n-best {asked['n_best']} needs as many --beams, or more. Pass that."
            )
        self._batch_size = getattr(spec, "batch_size", 32)

    def start_class(self) -> Any:
        from tokenmill.trainer.t5_start import T5Start

        return T5Start

    def stored_inputs(self, tokenizer: Vocabulary) -> Sequence[str]:
        return IDS, MASK

    def head_config(self) -> dict[str, Any]:
        return {}

    def generation_config(self) -> dict[str, Any]:
        options = self._options
        config = {"num_beams": int(options["beams"]), "max_new_tokens": options["max_new_tokens"]}
        if options["beams"] > 1:
            config["length_penalty"] = float(options["length_penalty"])
        if options["temperature"]:
            config |= {"do_sample": True, "top_k": 0}
            config |= {name: float(options[name]) for name in ("temperature", "top_p")}
        return config

    def weights(self, batch: Tensors, class_weights: np.ndarray | None = None) -> tf.Tensor:
        return tf.cast(batch[TARGET_MASK], tf.float32)

    def losses(self, logits: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return -logits

    def functions(self, network: Any, tokenizer: Vocabulary) -> dict[str, Callable]:
        sequences = [tf.TensorSpec([None, None], tf.int64, name) for name in (IDS, MASK)]

        @tf.function(input_signature=[*sequences, *_OPTION_SPECS], autograph=False)
        def write(ids: tf.Tensor, mask: tf.Tensor, *values: tf.Tensor) -> dict[str, tf.Tensor]:
            options = dict(zip(_OPTIONS, values, strict=True))
            characters, size = options.pop("allowed_characters"), network.settings["vocab_size"]
            # A row's draws follow from its own ids, and not from its place in a batch.
            spelled = tf.where(mask > 0, tf.strings.as_string(ids) + " ", "")
            keys = tf.strings.to_hash_bucket_fast(tf.strings.reduce_join(spelled, 1), 1 << 62)
            ids, mask = (
                tf.pad(x, [[0, 0], [0, tf.maximum(1 - tf.shape(x)[1], 0)]]) for x in (ids, mask)
            )
            step, cache = network.start_writing(ids, mask)
            assert tokenizer.end_id is not None
            found = decoding.beam_search(
                step,
                cache,
                tf.shape(ids)[0],
                start_id=tokenizer.pad_id,
                end_id=tokenizer.end_id,
                allowed=next_tokens.allow_characters(tokenizer, characters, size),
                keys=keys,
                **options,
            )
            is_written = tf.sequence_mask(found.lengths, tf.shape(found.ids)[2])
            # As in transformers, an unknown piece is left out of the text.
            silent = tf.where(
                is_written & (found.ids != tokenizer.unk_id), found.ids, tokenizer.end_id
            )
            texts = tokenizer.detokenize(silent, special_tokens=False)
            return {
                "text": texts[:, 0],
                "log_prob": found.log_probs[:, 0],
                "n_best_texts": texts,
                "n_best_log_probs": found.log_probs,
            }

        return {"write": write}

    def guess(self, logits: tf.Tensor, batch: Tensors, model: Any) -> Tensors:
        return {TARGET_TEXT: model.write(batch[IDS], batch[MASK], *self._option_values())["text"]}

    def outcomes(self, results: Iterable[Result], model: Any) -> Iterator[Any]:
        """Yields what the model wrote and the targets, for many batches at a time."""

        def write(sources: Sequence[np.ndarray]) -> np.ndarray:
            ids = tf.RaggedTensor.from_row_lengths(np.concatenate(sources), list(map(len, sources)))
            mask = tf.ones_like(ids).to_tensor()
            return model.write(ids.to_tensor(), mask, *self._option_values())["text"].numpy()

        batches = (batch for _, batch in results)
        while window := list(itertools.islice(batches, by_length.BATCHES_SORTED)):
            sources = [
                ids[mask > 0]
                for batch in window
                for ids, mask in zip(batch[IDS].numpy(), batch[MASK].numpy(), strict=True)
            ]
            written = by_length.map_batches(
                lambda rows, sources=sources: write([sources[row] for row in rows]),  # type: ignore[misc]
                np.array(list(map(len, sources))),
                self._batch_size,
            )
            yield written, np.concatenate([batch[TARGET_TEXT] for batch in window])

    def score(self, results: Iterable[Any], stored: Task) -> dict[str, Any]:
        import sacrebleu

        metrics = {"bleu": sacrebleu.BLEU(force=True), "chrf": sacrebleu.CHRF()}
        # Sums of sacrebleu's own counts stand in for the texts, so memory does not grow.
        sums: dict[str, Any] = dict.fromkeys(metrics, 0)
        count = exact = 0
        for pair in results:
            written, targets = ([" ".join(text.decode().split()) for text in side] for side in pair)
            count, exact = count + len(targets), exact + sum(map(str.__eq__, written, targets))
            for name, metric in metrics.items():
                sums[name] += np.sum(metric._extract_corpus_statistics(written, [targets]), axis=0)
        return {"exact_match": exact / count} | {
            name: min(1.0, metric._compute_score_from_stats(sums[name].tolist()).score / 100)
            for name, metric in metrics.items()
        }

    def serve(self, texts: Sequence[tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
        written = self._generate(texts, self._option_values(), run)
        return {name: written[name] for name in ("text", "log_prob")}

    def signatures(self, texts: Sequence[tf.TensorSpec], run: Run) -> dict[str, Callable]:
        @tf.function(input_signature=[*texts, *_OPTION_SPECS], autograph=False)
        def generate(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            return self._generate(inputs[: len(texts)], inputs[len(texts) :], run)

        return {"generate": generate}

    def _generate(self, texts: Sequence[tf.Tensor], options: Sequence[Any], run: Run) -> Any:
        batch = run.features(*texts)
        return run.model.write(batch[IDS], batch[MASK], *options)

    def predictor(self, saved: Any) -> Callable[..., Mapping[str, tf.Tensor]]:
        options = self._option_values()
        return lambda *texts: saved.generate(*texts, *options)

    def _option_values(self) -> list[tf.Tensor]:
        return [tf.constant(self._options[spec.name], spec.dtype) for spec in _OPTION_SPECS]

    def as_rows(self, served: Mapping[str, np.ndarray], spec: PredictSpec) -> list[dict[str, Any]]:
        rows = []
        for texts, log_probs in zip(
            served["n_best_texts"], served["n_best_log_probs"], strict=True
        ):
            ranked = [
                {"text": text.decode(), "log_prob": log_prob}
                for text, log_prob in zip(texts, log_probs.tolist(), strict=True)
                if log_prob > -np.inf
            ]
            rows.append({**ranked[0], "n_best": ranked} if spec.n_best else ranked[0])
        return rows
