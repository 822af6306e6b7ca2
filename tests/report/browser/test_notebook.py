from tests.report import examples

HOST = "<!doctype html><meta charset=utf-8><h1>Notebook</h1><table><tr><td>cell</td></tr></table><pre>code</pre>"
STYLES = """return [typeof Plotly, ...["body", "h1", "td", "pre"].map((name) => {
    const style = getComputedStyle(document.querySelector(name));
    return [style.font, style.color, style.backgroundColor, style.margin, style.padding, style.display];
})]"""


def test_the_notebook_view_draws_and_leaves_its_host_alone(tab):
    without_report = tab.open(HOST).run(STYLES)
    tab.open(HOST + examples.binary()._repr_html_(), (1280, 1100))
    assert tab.run(STYLES) == without_report
    assert tab.texts("pre") == ["code"]
    tab.driver.switch_to.frame(0)
    assert len(tab.drawn().texts(".chart:has(.main-svg)")) == 8
    tab.click("Scores")
    assert tab.is_on_screen(tab.card("Calibration"))


def test_a_notebook_that_is_not_trusted_shows_the_summary(tab):
    tab.open(HOST).run(
        # Jupyter's sanitiser removes these elements, with all that they hold.
        """const output = new DOMParser().parseFromString(arguments[0], "text/html").body;
        output.querySelectorAll("iframe, script, style").forEach((element) => element.remove());
        document.body.append(...output.children)""",
        examples.binary()._repr_html_(),
    )
    assert tab.texts("pre") == ["code", str(examples.binary())]
    assert tab.find(".sparkeval-report").size == tab.find(".sparkeval-report pre").size
