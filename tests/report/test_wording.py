import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkeval.report.wording import amount, digits_apart, in_full, labels, number, percent, shown


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "n/a"),
        (0.0, "0.0000"),
        (0.81236, "0.8124"),
        (-0.05, "-0.0500"),
        (0.00123456, "0.001235"),
        (3.2e-7, "3.20e-07"),
        (12.3456, "12.35"),
        (1234567.8, "1,234,568"),
        (-8.65e31, "-8.65e+31"),
        (float("inf"), "inf"),
    ],
)
def test_numbers_keep_their_significant_digits(value, text):
    assert number(value) == text


def test_the_ends_of_a_narrow_interval_are_told_apart():
    assert digits_apart(0.81, 0.82) == 4
    assert digits_apart(0.812341, 0.812344) == 6
    assert digits_apart(0.5, 0.5) == 4


def test_counts_are_whole_and_weights_are_not_rounded_to_nothing():
    assert [amount(12_000_000_001.0), amount(0.25)] == ["12,000,000,001", "0.2500"]


def test_a_share_is_not_rounded_to_none_or_all():
    assert list(map(percent, [0, 1e-6, 0.25, 0.99999, 1])) == ["0.0%", "<0.1%", "25.0%", ">99.9%", "100.0%"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\x1b[2J\nb\x9b", r"a\x1b[2J\nb\x9b"),
        ("\u202eabc", r"\u202eabc"),
        ("", '""'),
        ("DE ", '"DE "'),
        ("東京 é", "東京 é"),
        ("start" + "-" * 99 + "end", "start----...-----end"),
    ],
)
def test_text_is_one_visible_line(text, expected):
    assert shown(text, 20) == expected


def test_labels_show_where_long_names_differ():
    names = [f"Home and garden, aisle {aisle}, tables and chairs" for aisle in (7, 8)]
    assert labels([*names, "Toys"], 16) == ["...aisle 7, t...", "...aisle 8, t...", "Toys"]


@given(st.lists(st.text("ab \n", max_size=30).map(lambda middle: f"{'x' * 20}{middle}{'y' * 20}"), unique=True))
def test_different_names_never_share_a_label(names):
    short = labels(names, 12)
    assert len(set(short)) == len(names)
    assert [in_full(label) for label in short] == [name.replace("\n", r"\n") for name in names]
