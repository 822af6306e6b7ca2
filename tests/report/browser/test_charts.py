import base64

import numpy as np
import pytest

from tests.report import examples
from tests.report.browser.tab import PHONE


@pytest.mark.parametrize(
    ("example", "charts"), [(examples.multiclass, 5), (examples.regression, 6), (examples.other_tasks, 13)]
)
def test_every_chart_is_drawn_and_fits_a_phone(tab, example, charts):
    tab.show(example, PHONE)
    drawn = tab.texts(".chart:has(.js-line, .point, .heatmaplayer image)")
    assert len(drawn) == len(tab.texts(".chart")) == charts
    assert tab.run("return document.documentElement.scrollWidth") <= PHONE[0]


def test_every_threshold_that_a_curve_shows_reproduces_its_counts(tab):
    label, score = examples.clicks()["clicked"], examples.clicks()["p_old"]
    tab.show(examples.binary)
    for title in ("ROC curve", "Precision and recall", "Metrics against threshold"):
        for point in (3, 150, 300, 450):
            lines = tab.hover(tab.card(title), [{"curveNumber": 0, "pointNumber": point}])
            words = " ".join(lines).replace(",", "").split()
            shown = {name: float(words[words.index(name) + 1]) for name in ("threshold", "TP", "FP")}
            called = score >= shown["threshold"]
            assert (shown["TP"], shown["FP"]) == (np.sum(label[called]), np.sum(1 - label[called]))


def test_the_theme_follows_the_browsers_and_charts_fit_the_paper(tab):
    tab.show(examples.binary)
    brightness = """
        const image = new Image();
        image.src = `data:image/png;base64,${arguments[0]}`;
        return image.decode().then(() => {
            const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
            canvas.drawImage(image, 0, 0);
            const greens = canvas.getImageData(0, 0, image.width, image.height).data.filter((_, at) => at % 4 == 1);
            return greens.reduce((sum, green) => sum + green, 0) / greens.length / 255;
        })"""
    for picture in (tab.driver.get_screenshot_as_base64(), tab.find(".chart").screenshot_as_base64):
        assert tab.run(brightness, picture) == pytest.approx(0.1 if tab.dark else 0.95, abs=0.1)

    widths = "[...document.querySelectorAll('.chart')].map((e) => [e.clientWidth, e.querySelector('svg').clientWidth])"
    on_screen = tab.run(f"return {widths}")
    tab.run(f"addEventListener('beforeprint', () => window.onPaper = {widths})")
    assert base64.b64decode(tab.driver.print_page()).startswith(b"%PDF")
    on_paper = tab.run("return onPaper")
    assert on_paper != on_screen
    assert all(room == drawn for room, drawn in on_paper)
    tab.wait_until(f"String({widths}) == String({on_screen})")


def test_markup_in_names_is_shown_and_not_run(tab):
    for kind, drawn_names in {"binary": examples.MARKUP[2:4], "multiclass": examples.MARKUP[4:]}.items():
        tab.open(examples.named(examples.MARKUP, kind).to_html()).drawn()
        assert tab.run("return [window.ran, ...faults, ...document.querySelectorAll('main :is(script, img, a)')]") == [
            None
        ]
        names = {row["Slice"] for row in tab.rows("Metrics by slice")}
        assert names == {f"{examples.MARKUP[1]} = {text}" for text in examples.MARKUP}
        assert examples.MARKUP[1] in tab.texts("#verdict")[0]
        assert set(drawn_names) <= set(tab.texts(".legendtext, .xtick text"))
    lines = tab.hover(tab.card("Confusion matrix"), {"xval": 1, "yval": 0})
    assert lines[:2] == [f"actual {examples.MARKUP[0]}", f"predicted {examples.MARKUP[1]}"]
