"""What a reader can do with a page."""

import time
from functools import cache

from sparkeval.report.page import page

DESKTOP, PHONE = (1280, 720), (375, 720)
# It runs in each frame before the page's own scripts. A request would break the page's security policy.
_RECORD_FAULTS = """() => {
    window.faults = [];
    console.error = (...parts) => faults.push(parts.join(" "));
    for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) {
        addEventListener(kind, (event) => faults.push(String(event.message ?? event.reason ?? event.blockedURI)));
    }
}"""


@cache
def _page(example):
    return page(example())


class Tab:
    def __init__(self, driver, folder, *, dark):
        self.driver, self.folder, self.dark = driver, folder, dark
        self.run, self._shown = driver.execute_script, None
        driver.script.pin(_RECORD_FAULTS)

    def open(self, document, size=DESKTOP):
        (path := self.folder / f"{time.monotonic_ns()}.html").write_text(document, encoding="utf-8")
        self._shown = None
        self.resize(size)
        self.driver.get(path.as_uri())
        return self

    def show(self, example, size=DESKTOP):
        """The page of one of the examples, with its charts drawn. To save time, one that is open stays open."""
        if self._shown != (example, size):
            self.open(_page(example), size).drawn()
        self._shown = example, size
        self.run("scrollTo(0, 0)")
        return self

    def resize(self, size):
        viewport = {"width": size[0], "height": size[1]}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not self.run(f"return {condition}"):
            assert time.monotonic() < deadline, f"never true: {condition}. Errors: {self.run('return faults')}"
            time.sleep(0.03)
        return self

    def drawn(self):
        return self.wait_until("document.body.dataset.drawn")

    def find(self, selector, within=None):
        return (within or self.driver).find_element("css selector", selector)

    def texts(self, selector, within=None):
        """Of the elements that are displayed."""
        return self.run(
            "return [...(arguments[1] ?? document).querySelectorAll(arguments[0])]"
            ".filter((each) => each.checkVisibility()).map((each) => each.innerText ?? each.textContent)",
            selector,
            within,
        )

    def card(self, title):
        return self.driver.find_element("xpath", f'//div[@class = "cards"]/div[.//h3[. = "{title}"]]')

    def rows(self, title):
        """The table's visible rows, each from heading to text, without intervals."""
        card = self.card(title)
        headings, cells = self.texts("th", card), [text.split("\n")[0] for text in self.texts("td", card)]
        starts = range(0, len(cells), len(headings))
        return [dict(zip(headings, cells[start:], strict=False)) for start in starts]

    def click(self, text, within=None):
        self._centred((within or self.driver).find_element("xpath", f'.//button[. = "{text}"]')).click()

    def filter(self, title, text):
        box = self._centred(self.find("input", self.card(title)))
        box.clear()
        box.send_keys(text)

    def _centred(self, element):
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def is_on_screen(self, element):
        return self.run(
            "const box = arguments[0].getBoundingClientRect();"
            "return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth",
            element,
        )

    def hover(self, card, place):
        """The lines of the label that the card's chart shows there. `place` is as plotly's `Fx.hover` takes it."""
        self.run("Plotly.Fx.hover(arguments[0], arguments[1])", self.find(".chart", card), place)
        # plotly draws at most one label every 50 ms.
        time.sleep(0.06)
        return self.texts(".hovertext .line", card)
