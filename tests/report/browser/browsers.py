"""Starts headless browsers that make no requests of their own."""

import os
import shutil

import pytest

_QUIET_CHROMIUM = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars"
)
# geckodriver itself turns off updates, safe browsing and health reports.
_QUIET_FIREFOX = {
    "toolkit.telemetry.enabled": False,
    "datareporting.usage.uploadEnabled": False,
    "app.normandy.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.dns.disabled": True,
}


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return found


def start(name, *, dark):
    """Firefox's BiDi connection, through which the tests set the screen's size, very rarely fails to open."""
    driver = _launch(name, dark)
    try:
        driver.browsing_context.get_tree()
    except Exception:
        driver.quit()
        return _launch(name, dark)
    return driver


def _launch(name, dark):
    """Given both programs' paths, selenium neither downloads anything nor reports its use."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if name == "chromium":
        options, service = webdriver.ChromeOptions(), webdriver.ChromeService(_program("chromedriver"))
        options.binary_location = _program("chromium")
        # Chromium's sandbox does not start as root.
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        for flag in [*_QUIET_CHROMIUM.split(), *as_root, f"--blink-settings=preferredColorScheme={int(not dark)}"]:
            options.add_argument(flag)
    else:
        options, service = webdriver.FirefoxOptions(), webdriver.FirefoxService(_program("geckodriver"))
        options.binary_location = os.path.realpath(_program("firefox", "firefox-esr"))
        options.add_argument("-headless")
        options.preferences.update(_QUIET_FIREFOX | {"layout.css.prefers-color-scheme.content-override": int(not dark)})
    options.enable_bidi = True
    return (webdriver.Chrome if name == "chromium" else webdriver.Firefox)(options, service)
