"""Models from scratch: their sizes, the rates that suit them, and their first weights."""

import zlib
from typing import NamedTuple

import numpy as np

from tokenmill import files
from tokenmill.errors import InputError
from tokenmill.piece_vectors import PieceVectors
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.families import is_bias_or_norm

EPOCHS = 10
_SPREAD = 0.02


class Size(NamedTuple):
    layers: int
    width: int
    learning_rate: float


# Those of Turc et al. (2019), "Well-Read Students Learn Better".
SIZES = {
    "tiny": Size(2, 128, 1e-3),
    "mini": Size(4, 256, 5e-4),
    "small": Size(4, 512, 2e-4),
    "base": Size(12, 768, 1e-4),
}


def size_named(model: str) -> Size | None:
    """A checkpoint's folder wins over a size of the same name."""
    is_folder = any(
        files.exists(files.join(model, name)) for name in ("config.json", "huggingface")
    )
    return None if is_folder else SIZES.get(model)


def initial(name: str, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """As BERT starts a weight. It depends on the seed alone, so all workers start alike."""
    if is_bias_or_norm(name):
        return np.full(shape, name.endswith("weight"), np.float32)
    return draw(name, shape, seed, _SPREAD)


def draw(name: str, shape: tuple[int, ...], seed: int, spread: float) -> np.ndarray:
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    return random.normal(0, spread, shape).astype("f4")


def embeddings(folder: str, dataset: Dataset, start: np.ndarray) -> np.ndarray:
    """Lays piece vectors over a table's first columns, at the spread of the model's other tables.

    Vectors that are wider than the table are cut down to their principal components.
    """
    vectors, width = PieceVectors.load(folder), start.shape[1]
    if vectors.tokenizer.vocabulary.pieces != dataset.tokenizer.pieces:
        raise InputError(
            f"--embeddings {folder} is for another vocabulary than {dataset.name} has. "
            f"Run `tokenmill embed` with --tokenizer {dataset.name}/tokenizer."
        )
    matrix = vectors.matrix
    if vectors.dimension > width:
        matrix = matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, : -width - 1 : -1]
    start[:, : matrix.shape[1]] = matrix * (_SPREAD / (np.sqrt(np.mean(matrix**2)) or 1))
    return start
