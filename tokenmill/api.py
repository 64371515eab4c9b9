"""The commands as Python functions. Each takes its command's options, by the same names."""

from typing import Any

from tokenmill import console


def preprocess(
    train: Any, *, valid: Any = None, test: Any = None, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """Writes a dataset, and returns its manifest.

    preprocess("reviews.csv", output="data", tokenizer="google-bert/bert-base-cased")

    An input is a path, a glob, a folder, a list of those, a DataFrame or an Arrow table. The
    options are the fields of `tokenmill.spec.PreprocessSpec`. Beam's options go by their own names
    (`runner="FlinkRunner"`), or together in `beam_options`.
    """
    with console.quiet(verbose):
        launch = console.import_quietly("tokenmill.beam_jobs.launch", verbose)
        return launch.preprocess({"train": train, "valid": valid, "test": test, **options})
