"""Runs the examples of a Markdown page, in order, in the working folder. It needs only the standard library.

- A `python` block is run. One that starts with `>>>` is a doctest. A page's blocks share their variables.
- An `sh` block is run by bash, and must succeed.
- An `sql` block is run by the Spark session, and must give rows.
- A `text` block is what the last block before it printed. In it, `...` stands for any text.
- A block that follows the line `<!-- run by tests/FILE -->` is left to that test.

`python tests/docs/examples.py PAGE` runs one page. With `--submit` it also runs the blocks that call spark-submit.
"""

import contextlib
import doctest
import io
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_BLOCK = re.compile(r"^(?:<!-- run by (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


class Block(NamedTuple):
    run_by: str
    language: str
    code: str

    @property
    def needs_session(self):
        return not self.run_by and (self.language == "sql" or (self.language == "python" and "spark." in self.code))


def blocks_of(page):
    return [Block(*found) for found in _BLOCK.findall(Path(page).read_text(encoding="utf-8"))]


def _python(code, variables):
    if not code.startswith(">>>"):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, variables)
        return printed.getvalue()
    example, report = doctest.DocTestParser().get_doctest(code, variables, "the page", None, 0), io.StringIO()
    assert not doctest.DocTestRunner(optionflags=_FLAGS).run(example, out=report.write, clear_globs=False).failed, (
        report.getvalue()
    )
    variables.update(example.globs)
    return ""


def _shell(code):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-e", "-c", code], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
    return done.stdout


def run_page(page, spark=None, *, submit=False):
    variables, printed = {"spark": spark}, None
    for run_by, language, code in blocks_of(page):
        if run_by and not (submit and "spark-submit" in code):
            printed = None
        elif language == "python":
            printed = _python(code, variables)
        elif language == "sh":
            printed = _shell(code)
        elif language == "sql":
            assert spark.sql(code.replace("parquet.`", f"parquet.`{Path.cwd()}/")).collect(), code
        elif language == "text" and printed is not None:
            assert doctest.OutputChecker().check_output(code, printed, _FLAGS), f"Expected:\n{code}\nGot:\n{printed}"


if __name__ == "__main__":
    run_page(sys.argv[1], submit="--submit" in sys.argv)
