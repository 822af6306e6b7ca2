import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

# The table is there at once, or after a wait.
SET_UP = """
import time, pyarrow as pa, sparkeval
def evaluate(seconds):
    batch = pa.RecordBatch.from_pydict({"y": [1.0], "p": [2.0]})
    def batches():
        time.sleep(seconds)
        yield batch
    sparkeval.evaluate(pa.RecordBatchReader.from_batches(batch.schema, batches()), sparkeval.Regression("y", "p"))
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code in a real kernel, and returns the messages that make the cell's output."""
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    folder = str(tmp_path_factory.mktemp("ipython"))
    manager, client = start_new_kernel(env=os.environ | {"IPYTHONDIR": folder})

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [message for message in messages if message["msg_type"] not in ("status", "execute_input")]

    run(f"{SET_UP}\nevaluate(0)")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_shows_one_line_that_updates_and_goes_away(cell):
    first, *later = cell("evaluate(2.2)")
    assert (first["msg_type"], first["content"]["data"]) == ("display_data", {"text/plain": "Evaluating, 1 s"})
    for message in later:
        assert message["msg_type"] == "update_display_data"
        assert message["content"]["transient"] == first["content"]["transient"]
    lines = [message["content"]["data"]["text/plain"] for message in later]
    assert "Evaluating, 2 s" in lines
    assert lines[-1] == ""


def test_quick_work_shows_nothing(cell):
    assert cell("evaluate(0)") == []


@pytest.mark.parametrize("program", ["python", "IPython"])
def test_on_a_terminal_only_ipython_shows_the_line(program, tmp_path):
    command = [sys.executable, *(["-m", pytest.importorskip(program).__name__] if program == "IPython" else [])]
    screen, terminal = pty.openpty()
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    subprocess.run([*command, "-c", f"{SET_UP}\nevaluate(1.3)"], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        shown = os.read(screen, 65536)
    os.close(screen)
    if program == "python":
        assert shown == b""
    else:
        assert shown.startswith(b"\r\033[KEvaluating, 1 s")
        assert shown.endswith(b"\r\033[K")
