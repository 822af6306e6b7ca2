"""Which of a table's columns the settings use, by name or inside SQL."""

import re
from collections.abc import Iterable, Mapping

from sparkeval.settings import Settings

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/"""
_TOKEN = re.compile(rf"{_QUOTED}|\w+|\S", re.DOTALL)
_NAME = r"(?:`(?:[^`]|``)*`|\w+)"
_TEXT_OR_NAME = re.compile(
    rf"""(?P<raw>[rR]?)(?P<quote>['"])(?:\\.|[^\\])*?(?P=quote)|{_NAME}(?:\.{_NAME})*""", re.DOTALL
)
_KEYWORDS = {"and", "or", "not", "is", "null", "true", "false", "between", "case", "when", "then", "else", "end"}
_EVERY_COLUMN = re.compile(r"[(,]\s*\*")
_NUMBER_BEFORE = re.compile(r"(?:[-+*/%]|(?<!\S)\d+(?: [<>=!])+)$")
_NUMBER_AFTER = re.compile(r"[-+*/%]|(?:not )?(?:(?:[<>=!] )+|between |in \( )[-+.\d]", re.IGNORECASE)


def named(texts: Iterable[str], columns: Iterable[str]) -> set[str]:
    """The columns that one of the texts names outright, in any letter case."""
    folded = {text.casefold() for text in texts}
    return {name for name in columns if name.casefold() in folded}


def inside(texts: Iterable[str], columns: Iterable[str]) -> set[str]:
    """The columns that appear in those texts which are SQL and not a column's name."""
    columns = list(columns)
    known = {name.casefold() for name in columns}
    expressions = [text for text in texts if text.casefold() not in known]
    return set().union(*(in_sql(text, columns) for text in expressions))


def in_sql(sql: str, columns: Iterable[str]) -> set[str]:
    """The columns that the SQL may read. It errs towards too many."""
    if _EVERY_COLUMN.search(sql):
        return set(columns)
    # Double quotes hold a name under one of Spark's settings, so they count as well.
    words = (token[1:-1].replace("``", "`") if token[0] in '`"' else token for token in _TOKEN.findall(sql))
    return named(words, columns)


def used_as_numbers(settings: Settings, columns: Iterable[str]) -> set[str]:
    """The columns that SQL does arithmetic on or compares with a number, or that alone make a number."""
    columns, numbers = list(columns), settings.number_inputs()
    found = inside([text for text in numbers if not re.search("['\"]", text)], columns)
    for text in [*settings.inputs(), settings.where or ""]:
        tokens = [] if named([text], columns) else _TOKEN.findall(text)
        for at, token in enumerate(tokens):
            before, after = " ".join(tokens[:at]), " ".join(tokens[at + 1 :])
            if _NUMBER_BEFORE.search(before) or _NUMBER_AFTER.match(after):
                found |= in_sql(token, columns)
    return found


def referenced_columns(settings: Settings, columns: Iterable[str]) -> set[str]:
    """The columns that any setting may read."""
    columns, texts = list(columns), settings.inputs()
    return named(texts, columns) | inside(texts, columns) | in_sql(settings.where or "", columns)


def unknown_names(settings: Settings, columns: Iterable[str]) -> list[str]:
    """The words in the settings that may be names of columns, but are not among `columns`. It errs towards too many."""
    columns = list(columns)
    texts = [text for text in [*settings.inputs(), settings.where or ""] if text and not named([text], columns)]
    found = [name for text in texts for _, name in _names_in(text)]
    found += [text for text in texts if text != settings.where and re.fullmatch(r"[\w ]+", text)]
    return [name for name in dict.fromkeys(found) if name.lower() not in _KEYWORDS and not named([name], columns)]


def renamed(sql: str, names: Mapping[str, str]) -> str:
    """The SQL with each column in `names` replaced by its new name."""
    folded = {old.casefold(): new for old, new in names.items()}
    for token, name in reversed(_names_in(sql)):
        if new := folded.get(name.casefold()):
            sql = f"{sql[: token.start()]}`{new.replace('`', '``')}`{sql[token.end() :]}"
    return sql


def _names_in(sql: str) -> list[tuple[re.Match[str], str]]:
    """The words that are no function, field, number or type."""
    return [
        (token, token[0][1:-1].replace("``", "`") if token[0][0] == "`" else token[0])
        for token in _TOKEN.finditer(sql)
        if re.match(r"`|[^\W\d]", token[0])
        and not re.match(r"\s*[(']", sql[token.end() :])
        and not re.search(r"(?i)(?:\.|\bas)\s*$", sql[: token.start()])
    ]


def normalized(sql: str) -> str:
    """A form of the SQL that ignores spacing and the case of words."""
    return " ".join(token.lower() if token[0].isalpha() else token for token in _TOKEN.findall(sql))


def unsubstituted(sql: str) -> str:
    """The SQL, rewritten so that Spark's variable substitution leaves ${name} alone inside quotes and backticks."""

    def protect(match: re.Match[str]) -> str:
        found = match[0]
        if "${" not in found:
            return found
        if quote := match["quote"]:
            # Spark joins literals that follow one another.
            return found.replace("${", f"${quote} {match['raw']}{quote}{{")
        return f"IDENTIFIER(string(X'{found.encode().hex()}'))"

    return _TEXT_OR_NAME.sub(protect, sql)


def conditions(where: str) -> list[str]:
    """The parts of a filter that are joined by its outermost ANDs."""
    parts, start, depth, in_between = [], 0, 0, False
    for token in _TOKEN.finditer(where):
        word = token[0].lower()
        depth += (word in ("(", "[", "case")) - (word in (")", "]", "end"))
        if depth < 0 or (depth == 0 and word == "or"):
            return [where]
        if depth == 0 and word == "and" and not in_between:
            parts.append(where[start : token.start()])
            start = token.end()
        if depth == 0 and word in ("and", "between"):
            in_between = word == "between"
    return [*parts, where[start:]]
