"""Prints the median milliseconds from one row of text to its result, in a model that is loaded."""

import statistics
import sys
import time

side, task, model, *texts = sys.argv[1:]
if side == "transformers":
    import transformers_tasks

    greedy = {"beams": 1} if task == "seq2seq" else {}
    answer = getattr(transformers_tasks, task)(f"{model}/huggingface", **greedy)

    def request():
        answer([texts])
else:
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    serve = (loaded := tf.saved_model.load(f"{model}/saved_model")).signatures["serve_text"]

    def request():
        serve(
            **{name: tf.constant([t]) for name, t in zip(("text", "text_2"), texts, strict=False)}
        )


times = []
for _ in range(40):
    start = time.perf_counter()
    request()
    times.append(time.perf_counter() - start)
print(1000 * statistics.median(times))
