import types

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers

from tokenmill.spec import TrainSpec
from tokenmill.trainer.classify import Classify
from tokenmill.trainer.encoder_start import EncoderStart
from tokenmill.trainer.packing import pack
from tokenmill.transforms import tokenizers

FIRSTS = [
    "A much longer sentence than the others, with naïve café words.",
    "Short.",
    "In between, then.",
]


@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "google-bert/bert-base-cased",
    ],
)
def test_hidden_states_equal_transformers(name):
    dataset = types.SimpleNamespace(
        name="data",
        task=Classify(["a", "b"], {}),
        labels=["a", "b"],
        tokenizer=tokenizers.load(name),
        spec={"text": ["a", "b"], "max_length": 128},
    )
    encoder = EncoderStart(TrainSpec(output="", model=name), dataset).build()
    encoded = transformers.AutoTokenizer.from_pretrained(name)(
        FIRSTS, FIRSTS[::-1][1:] + ["x"], padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(name)(**encoded).last_hidden_state
    mask = encoded["attention_mask"]
    batch = {
        "input_word_ids": tf.constant(encoded["input_ids"].numpy()),
        "input_mask": tf.constant(mask.numpy()),
        "segment_ids": tf.constant(encoded.get("token_type_ids", 0 * mask).numpy()),
    }
    order = mask.sum(1).argsort(stable=True)
    for groups in (1, 4):
        found = encoder.hidden_states(pack(batch, groups)).numpy()
        assert np.abs(found - expected[order][mask[order].bool()].numpy()).max() < 1e-4
