"""A real browser, which can reach nothing but loopback."""

from contextlib import contextmanager
from shutil import which

import pytest


@contextmanager
def chromium(width=1200):
    if not (which("chromium") and which("chromedriver")):
        pytest.skip("Needs chromium and chromedriver.")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = which("chromium")
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_experimental_option("mobileEmulation", {"deviceMetrics": {"width": width, "height": 900}})
    with webdriver.Chrome(options, webdriver.ChromeService(which("chromedriver"))) as browser:
        yield browser


def overflows(browser):
    return browser.execute_script("return document.documentElement.scrollWidth > screen.width")
