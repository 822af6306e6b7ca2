"""The manual's examples run, its links lead somewhere, and its tables match the declarations."""

import re
from pathlib import Path

import pytest

from sparkeval import Binary, Forecast, Multiclass, Multilabel, Ranking, Regression
from sparkeval.analysis.catalogue import ADDED
from sparkeval.cli.job import JobConfig
from sparkeval.cli.job_file import parse_yaml
from sparkeval.tables import WRITTEN
from tests.cli.conftest import ROOT
from tests.docs.examples import blocks_of, run_page
from tests.docs.options_page import options_page
from tests.evaluating import no_spark

PAGES = {str(page.relative_to(ROOT)): page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("[de]*/**/*.md")])}
ON_SPARK = [name for name, page in PAGES.items() if any(block.needs_session for block in blocks_of(page))]


def prose_of(name):
    return re.sub(r"```.*?```", "", PAGES[name].read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder that stands for the project's root."""
    for module in ("plotly", "deltalake"):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for folder in ("conf", "examples", "jobs"):
        Path(folder).symlink_to(ROOT / folder)


@pytest.mark.usefixtures("project", "without_spark")
@pytest.mark.parametrize("name", [name for name in PAGES if name not in ON_SPARK])
def test_the_examples_run(name):
    with no_spark():
        run_page(PAGES[name])


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("name", ON_SPARK)
def test_the_examples_run_on_spark(name, spark, request):
    if request.config.getoption("connect") or request.config.getoption("remote"):
        pytest.skip("MLlib, and streams that change the client's variables, need a classic session")
    run_page(PAGES[name], spark)


@pytest.mark.parametrize("name", PAGES)
def test_every_block_is_checked_somewhere(name):
    for run_by, language, code in blocks_of(PAGES[name]):
        assert language in ("python", "sh", "sql", "text", "yaml")
        if run_by:
            assert (ROOT / run_by).exists()
        elif language == "yaml":
            JobConfig.from_mapping(parse_yaml(code, name))
        if language == "yaml" and (copied := re.match(r"# (conf/\S+)\n", code)):
            assert code.removeprefix(copied[0]) == (ROOT / copied[1]).read_text()


@pytest.mark.parametrize("name", PAGES)
def test_the_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(name)):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (
                path,
                anchor,
            )


def test_the_options_page_is_made_from_the_declarations():
    assert PAGES["docs/options.md"].read_text() == options_page(), "Run: python -m tests.docs.options_page"


def test_the_metrics_page_names_every_metric():
    tasks = [
        Binary("y", "s", cost_fp=1, cost_fn=1),
        Multiclass("y", probabilities="p"),
        Multilabel("y", probabilities="p"),
        Ranking("y", "s", query="q"),
        Regression("y", "p", error_quantiles=0.5),
        Forecast("y", "p", quantiles={0.1: "low"}, scale="s", error_quantiles=()),
    ]
    page = PAGES["docs/metrics.md"].read_text(encoding="utf-8")
    assert [
        name for name in (*ADDED, *(name for task in tasks for name in task.catalogue)) if f"`{name}`" not in page
    ] == []


def test_the_results_page_names_every_column():
    page = prose_of("docs/results.md")
    named = {word for quoted in re.findall(r"`([^`]+)`", page) for word in re.findall(r"\w+", quoted)}
    assert [name for table, schema in WRITTEN.items() for name in (table, *schema.names) if name not in named] == []
