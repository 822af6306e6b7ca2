import pytest

from tests.report.browser.browsers import start
from tests.report.browser.tab import Tab


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """Chromium is set to the light theme and Firefox to the dark one, so each test meets both."""
    dark = request.param == "firefox"
    with start(request.param, dark=dark) as driver:
        yield Tab(driver, tmp_path_factory.mktemp("pages"), dark=dark)


@pytest.fixture
def tab(browser):
    """The test fails if its page logs an error or tries to make a request."""
    yield browser
    faults = browser.run("return faults")
    browser.driver.switch_to.default_content()
    assert faults == []
