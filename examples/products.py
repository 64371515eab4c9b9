"""Two functions for --preprocessing-fn.

tokenmill preprocess examples/products.csv --tokenizer google-bert/bert-base-cased \
    --preprocessing-fn examples/products.py:beside_the_text --output products
"""

import tensorflow as tf
import tensorflow_transform as tft

from tokenmill import blocks


def beside_the_text(inputs):
    """The task still makes the ids and the label."""
    price = tft.scale_to_z_score(blocks.to_number(inputs["price"]))
    return {
        "price_z": tf.where(tf.math.is_nan(price), 0.0, price),
        "category_id": tft.compute_and_apply_vocabulary(
            inputs["category"], num_oov_buckets=1, vocab_filename="categories"
        ),
    }


def with_own_ids(inputs, tokenizer, max_length):
    """The model reads the category, the lower-cased title and the text, as three segments."""
    texts = inputs["category"], tf.strings.lower(inputs["title"], "utf-8"), inputs["text"]
    whole = [tokenizer.tokenize(text) for text in texts]
    segments = blocks.trim(whole, max_length - tokenizer.template.size(len(whole)))
    ids, segment_ids = blocks.combine_segments(segments, tokenizer.template)
    return {
        "input_word_ids": ids,
        "segment_ids": segment_ids,
        "tokens_cut": sum(
            a.row_lengths() - b.row_lengths() for a, b in zip(whole, segments, strict=True)
        ),
        **beside_the_text(inputs),
    }
