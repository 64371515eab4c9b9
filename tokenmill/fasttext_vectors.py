"""`tokenmill embed`: fastText's vectors for a vocabulary's pieces."""

import collections
import dataclasses
import importlib
import os
import sys
import tempfile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill import files, manifest, piece_vectors
from tokenmill.beam_jobs.output import Output
from tokenmill.errors import InputError
from tokenmill.io import check, corpus, inputs, lines, tensors
from tokenmill.spec import EmbedSpec
from tokenmill.tokenizer import Tokenizer
from tokenmill.transforms.vocabulary import SPACE_MARK
from tokenmill.writing import writing_to


def embed(source: Any, spec: EmbedSpec) -> manifest.Manifest:
    if (source is None) == (spec.fasttext is None):
        raise InputError("Give either a corpus to train on, or --fasttext with a trained model.")
    try:
        fasttext = importlib.import_module("fasttext")
    except ImportError as error:
        raise InputError('`embed` needs fastText. In the clone: pip install ".[embed]"') from error
    with writing_to(spec.output):
        return _embed(fasttext, source, spec)


def _embed(fasttext: Any, source: Any, spec: EmbedSpec) -> manifest.Manifest:
    tokenizer, counts = Tokenizer.load(spec.tokenizer), {}
    found = [] if source is None or inputs.is_table(source) else inputs.list_files(source)
    read = [*(file.path for file in found), *filter(files.exists, [spec.tokenizer])]
    output = Output.claim(spec.output, spec.overwrite, read, "embedding")
    if spec.fasttext:
        model = _load(fasttext, spec.fasttext)
        spellings = [p if model.get_word_id(p) >= 0 else _unmarked(p) for p in tokenizer]
    else:
        spellings = list(tokenizer)
        with tempfile.NamedTemporaryFile() as pieces:
            counts = _write_pieces(source, spec, tokenizer, pieces)
            model = _train(fasttext, pieces.name, spec, len(tokenizer))
    matrix = np.stack([model.get_word_vector(spelling) for spelling in spellings])
    if tokenizer.pad_id is not None:
        matrix[tokenizer.pad_id] = 0

    output.start()
    tokenizer.save(output.staged())
    with files.create(output.staged(piece_vectors.FILENAME)) as stream:
        np.save(stream, matrix)
    size, dimension = matrix.shape
    options = dataclasses.asdict(spec)
    contents = manifest.create(output.kind, size=size, dimension=dimension, **counts, spec=options)
    contents = output.publish(output.list_staged(), contents)
    output.clean_up()
    return contents


def _load(fasttext: Any, path: str) -> Any:
    try:
        return fasttext.load_model(path)
    except (ValueError, MemoryError) as error:
        raise InputError(
            f"--fasttext {path} cannot be read as a fastText model: a local, uncompressed .bin file."
        ) from error


def _unmarked(piece: str) -> str:
    """A model of whole words knows nothing of the marks that say where a piece stands."""
    return piece.removeprefix("##").removeprefix(SPACE_MARK) or piece


def _write_pieces(source: Any, spec: EmbedSpec, tokenizer: Tokenizer, target: IO) -> dict[str, int]:
    """Writes each text as a line of pieces. Returns the counts of rows and of rejected ones."""
    spelled, counts = pa.array(list(tokenizer), pa.large_string()), collections.Counter[str]()
    space, end, nothing = pa.array([" ", "\n", ""], pa.large_string())
    first_reject = ""
    for reader in inputs.first_with_rows(corpus.open_all(source, spec), sys.maxsize):
        for rows in corpus.read(reader, reader.whole()):
            counts.update(rows=len(rows.table), rejected=len(rows.rejects))
            for line, reason, *_ in [] if first_reject else sorted(rows.rejects)[:1]:
                first_reject = f" The first is {reader.file.name}, line {line}: {reason}."
            for column in rows.table.columns if len(rows.table) else []:
                ids = tokenizer.vocabulary.tokenize(tensors.from_texts(column))
                pieces = spelled.take(ids.values.numpy())
                texts = pc.binary_join(
                    pa.LargeListArray.from_arrays(ids.row_splits.numpy(), pieces), space
                )
                target.write(lines.joined(pc.binary_join_element_wise(texts, end, nothing)))
    target.flush()
    lost, rows_read = counts["rejected"], counts.total()
    if problem := check.too_many_rejected(lost, rows_read, "the input", spec.max_rejected):
        raise InputError(problem + first_reject)
    return dict(counts)


def _train(fasttext: Any, path: str, spec: EmbedSpec, pieces: int) -> Any:
    return fasttext.train_unsupervised(
        path,
        dim=spec.dimension,
        epoch=spec.epochs,
        minCount=1,
        bucket=min(2_000_000, 10 * pieces),  # Pieces have far fewer n-grams than words do.
        label="\ue000",  # No piece is to be taken for a label.
        thread=len(os.sched_getaffinity(0)),
        verbose=2 * sys.stderr.isatty(),
    )
