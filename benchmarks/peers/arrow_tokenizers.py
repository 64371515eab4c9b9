"""A hand-written script on Arrow and tokenizers 1.0 that writes the same records, on all cores.

It neither checks, splits nor shuffles, and imports no TensorFlow.
"""

import multiprocessing
import os
import struct
import sys
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.csv
import tokenizers
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

source, output, tokenizer_json = sys.argv[1:]
BLOCK = 2 << 20


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def work(worker):
    tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_json).compile()
    encoder, heads = RecordBatchToExamplesEncoder(), {}
    with open(source, "rb") as lines, open(f"{output}/train-{worker}", "wb") as shard:
        for start in range(worker * BLOCK, os.path.getsize(source), os.cpu_count() * BLOCK):
            lines.seek(start)
            data = lines.read(BLOCK) + lines.readline()
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data[data.index(b"\n") + 1 :]),
                pyarrow.csv.ReadOptions(column_names=["a", "b", "label"], use_threads=False),
                pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
            )
            pairs = list(zip(table["a"].to_pylist(), table["b"].to_pylist(), strict=True))
            encoded = tokenizer.encode_batch(
                pairs, encode_special_tokens=True, truncation=tokenizers.Truncation(128)
            )
            ids = pa.array([e.ids for e in encoded], pa.large_list(pa.int64()))
            columns = {
                "input_word_ids": ids,
                "input_mask": pa.LargeListArray.from_arrays(
                    ids.offsets, np.ones(len(ids.values), np.int64)
                ),
                "segment_ids": pa.array([e.type_ids for e in encoded], ids.type),
                "label": pa.LargeListArray.from_arrays(
                    np.arange(len(table) + 1), table["label"].combine_chunks()
                ),
            }
            framed = []
            for record in encoder.encode(pa.record_batch(columns)):
                if len(record) not in heads:
                    size = struct.pack("<Q", len(record))
                    heads[len(record)] = size + masked_crc(size)
                framed += heads[len(record)], record, masked_crc(record)
            shard.write(b"".join(framed))


Path(output).mkdir()
with multiprocessing.get_context("fork").Pool() as pool:
    pool.map(work, range(os.cpu_count()))
