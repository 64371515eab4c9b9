import random

import pyarrow as pa
import tensorflow as tf

from tokenmill.io import tf_example, tfrecord


def test_tensorflow_reads_back_what_was_written(tmp_path):
    draw = random.Random(0)
    edges = [0, 1, -1, -100, 127, 128, 16383, 16384, 2**63 - 1, -(2**63)]
    rows = [
        {
            "any": draw.choices(edges, k=draw.choice([0, 1, 5])),
            "ids": [draw.randrange(-100, 300) for _ in range(draw.choice([0, 9, 200, 9000]))],
            "flags": [1] * draw.randrange(140),
            "score": [draw.randrange(99) / 4],
            "näme": [draw.randbytes(draw.choice([0, 3, 130]))],
        }
        for _ in range(60)
    ]
    path = tmp_path / "records"
    path.write_bytes(tfrecord.frame(tf_example.encode(pa.RecordBatch.from_pylist(rows).slice(3))))
    read = []
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        read.append({n: list(getattr(f, f.WhichOneof("kind")).value) for n, f in features.items()})
    assert read == rows[3:]
