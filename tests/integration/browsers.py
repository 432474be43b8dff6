"""Stock Chromium and Firefox, which reach nothing but this machine."""

import base64
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.print_page_options import PrintOptions

from tests.integration import kit

CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",  # it cannot start one as root
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "toolkit.telemetry.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
}
RECORD_FAULTS = """() => {
    window.faults = [];
    for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
        addEventListener(kind, (event) => faults.push(`${kind} ${event.message ?? event.reason}`));
}"""


def program(*names):
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH.")


@contextmanager
def started(name):
    """With each driver's path given, Selenium looks for nothing on the internet."""
    if name == "chromium":
        options, start = webdriver.ChromeOptions(), webdriver.Chrome
        options.binary_location = program("chromium", "chromium-browser")
        service = webdriver.ChromeService(program("chromedriver"))
        options.arguments.extend(CHROMIUM_FLAGS)
    else:
        options, start = webdriver.FirefoxOptions(), webdriver.Firefox
        options.binary_location = program("firefox-esr", "firefox")
        service = webdriver.FirefoxService(program("geckodriver"))
        options.add_argument("--headless")
        options.preferences.update(FIREFOX_PREFERENCES)
    options.enable_bidi = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        with start(options, service) as driver:
            driver.script.add_preload_script(RECORD_FAULTS)
            yield driver


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def evaluate(self, expression):
        """Among the page's own variables, which Firefox hides from `run`."""
        return self.driver.script.execute(f"() => {expression}").get("value")

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    def texts(self, selector):
        """What a reader sees in each match, with every run of white space as one space."""
        script = "return [[...document.querySelectorAll(arguments[0])].map(one => one.innerText)]"
        # Firefox answers nothing if it leaves the page meanwhile, as it may after a click.
        (texts,) = kit.eventually(lambda: self.run(script, selector))
        return [" ".join(text.split()) for text in texts]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def shows(self, selector, text):
        kit.eventually(lambda: text in self.text(selector))

    def link(self, selector, text):
        return self.find(selector).find_element(By.PARTIAL_LINK_TEXT, text)

    def fits(self):
        root = "document.documentElement"
        return self.run(f"return {root}.scrollWidth <= {root}.clientWidth")

    def printed(self, file):
        """The text that is on the sheets, line by line, when it is printed on A4."""
        options = PrintOptions()
        options.set_page_size(PrintOptions.A4)
        options.shrink_to_fit = False
        file.write_bytes(base64.b64decode(self.driver.print_page(options)))
        command = [program("pdftotext"), "-layout", file, "-"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextmanager
def opened(driver, url, width=1200):
    """Fails on a script's error, a dialog, a cookie, or a request beyond `url`."""
    driver.browsing_context.set_viewport(
        context=driver.current_window_handle, viewport={"width": width, "height": 800}
    )
    driver.get(url)
    try:
        yield (page := Page(driver))
        assert page.run("return faults") == [] and not driver.get_cookies()
        requests = page.run("return performance.getEntriesByType('resource').map(one => one.name)")
        assert all(request.startswith((url, "data:")) for request in requests)
    finally:
        driver.get("about:blank")
