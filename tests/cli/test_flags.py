import shlex
from dataclasses import dataclass, fields

import pytest

from sparkeval import Binary, Multiclass, Regression
from sparkeval.cli.arguments import job_of, parse
from sparkeval.cli.job import Destinations, Output, SavedRun
from sparkeval.core.fields import column, setting, switch
from sparkeval.core.task import TASKS
from sparkeval.errors import SettingsError
from sparkeval.settings import Fairness, Gate, Settings, TimeWindow


def job(line):
    return job_of(parse(shlex.split(line)))


def test_every_option_of_a_binary_job():
    parsed = job(
        """binary data --label y --score old=p --score new=q --prediction old=a --prediction new=b
        --positive yes --score-type raw --threshold -3 --threshold 2.5 --operating-point 'top 1%'
        --tolerance 1e-4 --slice country --cross country device --slice 'substr(zip, 1, 2)' --weight w
        --where "day = '2027-01-01' and kind in (1, 2)" --baseline new --on-invalid drop
        --confidence-level 0.9 --scanner sql --max-passes 1 --input-format delta --delta-version 3
        --separator ';' --decimal , --encoding latin-1 --skip-rows 2
        --window at --every week --timezone Europe/Oslo --source-timezone UTC
        --output out --output-format delta --run-id 007 --report page.html"""
    )
    assert parsed.data == "data"
    assert parsed.destinations == Destinations(Output("out", "delta", "007"), "page.html")
    assert parsed.settings == Settings(
        task=Binary(
            "y",
            {"old": "p", "new": "q"},
            prediction={"old": "a", "new": "b"},
            positive="yes",
            score_type="raw",
            thresholds=[-3, 2.5],
            operating_points=["top 1%"],
            tolerance=0.0001,
        ),
        slices=["country", ("country", "device"), "substr(zip, 1, 2)"],
        weight="w",
        where="day = '2027-01-01' and kind in (1, 2)",
        baseline="new",
        on_invalid="drop",
        confidence_level=0.9,
        scanner="sql",
        max_passes=1,
        input_format="delta",
        version=3,
        separator=";",
        decimal=",",
        encoding="latin-1",
        skip_rows=2,
        window=TimeWindow("at", "week", "Europe/Oslo", source_timezone="UTC"),
    )


def test_a_new_setting_is_a_flag_and_a_key_of_the_job_file(monkeypatch, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Extended(Settings):
        site_id: str = setting(column, "a column", None)
        loud: bool = setting(switch, "off unless asked for", False)
        tidy: bool = setting(switch, "on unless refused", True)

    for module in ("flags", "job"):
        monkeypatch.setattr(f"sparkeval.cli.{module}.Settings", Extended)
    (file := tmp_path / "job.yaml").write_text(
        "{data: d, task: {type: binary, label: y, score: p}, site_id: site, loud: true, tidy: false}"
    )
    expected = Extended(task=Binary("y", "p"), site_id="site", loud=True, tidy=False)
    assert job("binary --loud d --label y --score p --site-id site --no-tidy").settings == expected
    assert job(f"run {file}").settings == expected


@pytest.mark.parametrize("kind", TASKS)
def test_help_explains_every_declared_setting(command, kind):
    outcome = command(kind, "--help")
    shown = "".join(outcome.out.split())
    declared = [
        entry
        for owner in (TASKS[kind], Settings, TimeWindow, Gate, Fairness, Output, SavedRun)
        for entry in fields(owner)
    ]
    missing = [entry.name for entry in declared if "".join(entry.metadata["meaning"].split()) not in shown]
    assert outcome.code == 0
    assert missing == ["task", "window", "fairness", "gates"]  # each of these is its own group of flags


@pytest.mark.parametrize(
    "expression",
    [
        "p",
        "p>=0.5",
        "a = b",
        "a==b",
        "guess='spam'",
        "class=1",
        "p(y=1)",
        "coalesce(p, 0.5)",
        "case when arm=1 then p else q end",
    ],
)
def test_an_expression_is_not_taken_for_a_name(expression):
    parsed = job(f"binary data --label y --prediction {shlex.quote(expression)}")
    assert parsed.settings.task.prediction == expression


def test_models_are_named_or_go_by_their_column():
    parsed = job("regression data --label y --prediction p --prediction 'v1.2=if(a=1, p, q)'")
    assert parsed.settings.task == Regression("y", {"p": "p", "v1.2": "if(a=1, p, q)"})


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--probabilities 'array(a=1, b)'", {"probabilities": "array(a=1, b)"}),
        (
            "--probabilities '<=50K=low' --probabilities 'New York=if(a=1, p, q)'",
            {"probabilities": {"<=50K": "low", "New York": "if(a=1, p, q)"}},
        ),
        ("--probabilities a=p b=q --top-k 1 3", {"probabilities": {"a": "p", "b": "q"}, "top_k": [1, 3]}),
        ("--prediction p --classes 'x, y' z", {"prediction": "p", "classes": ["x, y", "z"]}),
        ("--prediction p --classes x,y,z", {"prediction": "p", "classes": ["x", "y", "z"]}),
        ("--prediction p --class x --class -1", {"prediction": "p", "classes": ["x", "-1"]}),
    ],
)
def test_multiclass_flags(flags, expected):
    assert job(f"multiclass data --label y {flags}").settings.task == Multiclass("y", **expected)


def test_a_list_flag_with_nothing_after_it_is_the_empty_list():
    assert job("regression data --label y --prediction p --error-quantiles").settings.task.error_quantiles == ()


def test_a_gates_options_stay_with_it():
    parsed = job(
        """binary data --label y --score p --gate 'roc_auc >= 0.8'
        --gate 'recall > 0.5' --gate-slices --gate-min-rows 100 --gate-windows --gate-threshold 0.5
        --gate 'f1 > 0.1' --gate-slices country --gate-cross a b --gate-operating-point 'max f1'
        --gate 'f1 > 0.2' --gate-cross a b --gate-model new --gate-class-name 1"""
    )
    assert parsed.settings.gates == (
        Gate("roc_auc >= 0.8"),
        Gate("recall > 0.5", slices=True, min_rows=100, windows=True, threshold=0.5),
        Gate("f1 > 0.1", slices=["country", ("a", "b")], operating_point="max f1"),
        Gate("f1 > 0.2", slices=[("a", "b")], model="new", class_name=1),
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lable y --score p", "unknown flag --lable. Did you mean '--label'"),
        ("--score p", "required: --label"),
        ("--label y --score p --version 3", "'--delta-version'"),
        ("--label y --score p --where a --where b", "--where is given twice"),
        ("--label y --score m=p --score m=q", "names 'm' twice"),
        ("--label y --score p --every week", "--every needs --window"),
        ("--label y --score p --run-id today", "--run-id needs --output"),
        ("--label y --score p --gate-min-rows 5", "--gate before it"),
        ("--label y --score p --threshold 0,5", "thresholds must be a finite number, but is '0,5'"),
        ("--label y --score p --output out --output-format detla", "Did you mean 'delta'"),
        ("--label y --score p --output out --run-id ''", "run_id must be text"),
    ],
)
def test_wrong_flags_are_refused_with_the_mend(flags, message):
    with pytest.raises(SettingsError, match=message):
        job(f"binary data {flags}")
