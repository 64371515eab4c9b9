"""Matches the columns that a user names, or that are obvious, to those that a file has."""

from collections.abc import Sequence

from tokenmill.errors import InputError, did_you_mean, listed

OBVIOUS_TEXT = (("text",), ("sentence1", "sentence2"), ("sentence",))
OBVIOUS_NAMES = tuple(name for names in OBVIOUS_TEXT for name in names)


def comparable(name: str) -> str:
    return name.strip().casefold()


def find(name: str, columns: Sequence[str], source: str) -> str | None:
    """Returns the column of that name or, failing that, of that name in another case."""
    found = [column for column in columns if column == name]
    found = found or [column for column in columns if comparable(column) == comparable(name)]
    if len(found) > 1:
        raise InputError(f'{source} has {len(found)} columns named "{name}". Rename all but one.')
    return found[0] if found else None


def require(name: str, columns: Sequence[str], source: str) -> str:
    found = find(name, columns, source)
    if found is None:
        hint = did_you_mean(name, columns)
        if not hint and name.isdigit():
            hint = " To number the columns of a file without a header, pass --no-header."
        raise InputError(f'{source} has no column "{name}". {_describe(columns)}{hint}')
    return found


def obvious(
    choices: Sequence[Sequence[str]], columns: Sequence[str], source: str, option: str
) -> tuple[str, ...]:
    """Returns the one choice of columns that the file has."""
    found = [names for names in choices if all(find(name, columns, source) for name in names)]
    if len(found) != 1:
        raise unnamed(option, columns, source)
    return tuple(found[0])


def unnamed(option: str, columns: Sequence[str], source: str) -> InputError:
    title = " If that is a title, the names will find the header below it." * (len(columns) == 1)
    return InputError(
        f"Name the {option} column of {source} with --{option}. {_describe(columns)}{title}"
    )


def _describe(columns: Sequence[str]) -> str:
    hint = " Its header is not UTF-8: pass --encoding." if "\ufffd" in "".join(columns) else ""
    return f"Its columns are: {listed(columns)}.{hint}"
