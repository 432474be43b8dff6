"""The dashboard and the report in a real browser."""

import http.client
import os
import re
import shutil
import socket
import stat
from contextlib import ExitStack, closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from coordinator.core import Coordinator
from coordinator.dashboard.link import link_file, listen, saved_link
from coordinator.dashboard.web import start_dashboard
from coordinator.reporting.overview import read_overview
from fedcore.errors import InvalidInput
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.commands.report import report
from tests.coordinator.run_on_paper import write_run
from tests.integration import kit

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WAIT = 1000 * kit.PATIENCE


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


@contextmanager
def opened(browser, url, width=1200):
    """Fails on any console message, dialog or request beyond `url`."""
    faults, requests = [], []
    with browser.new_page(viewport={"width": width, "height": 800}) as page:
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(str(fault)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
        assert not page.context.cookies()
    assert not faults
    assert requests and all(request.startswith((url, "data:")) for request in requests)


@contextmanager
def serving(folder):
    coordinator = Coordinator(folder)
    stop = start_dashboard(coordinator)
    try:
        yield saved_link(folder)
    finally:
        stop()
        coordinator.store.close()


def get(link, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", link.port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_browser_follows_a_real_run(browser, tmp_path):
    kit.write_tables(tmp_path, seed=150, test=100, north=400, south=300)
    for file in tmp_path.glob("*.csv"):
        text = file.read_text().replace("premium", "<script>").replace("income", "<b>收入")
        file.write_text(text, "utf-8")
    options = kit.set_options(kit.SMALL | kit.local_ports())
    data = ["--seed-data=seed.csv", "--test-data=test.csv", "--label=tier"]
    kit.fedmerit("init", "fed", *data, *options, cwd=tmp_path)
    kit.fedmerit("invite", "fed", "<script>", "优质用户", "=1+1", cwd=tmp_path)
    with ExitStack() as held:

        def start(log, *arguments):
            return held.enter_context(kit.started([*kit.FEDMERIT, *arguments], tmp_path, log))

        up = start("up.log", "up", "fed")
        kit.prints(up, "Dashboard: ")
        url = re.search(r"Dashboard: (\S+)", up.output())[1]
        page = held.enter_context(opened(browser, url))
        page.evaluate("window.neverReloaded = true")
        status = page.locator("#status")
        expect(status).to_contain_text("Waiting for <script>, =1+1, 优质用户", timeout=WAIT)
        kit.fedmerit("sites", "exclude", "fed", "=1+1", "--reason=<b>Unpaid.", cwd=tmp_path)
        expect(page.locator("#exclusions")).to_contain_text("<b>Unpaid.", timeout=WAIT)
        for site, table in [("<script>", "north"), ("优质用户", "south")]:
            start(f"{table}.log", "join", f"{site}.invite", f"--data={table}.csv", "--threads=1")
        expect(status).to_contain_text("Round 2 of 2. The run is finished", timeout=WAIT)
        assert page.evaluate("window.neverReloaded")
        expect(page.locator("#accuracy polyline")).to_have_count(1)
        expect(page.locator("#over-time polyline")).to_have_count(3)
        expect(page.locator("#shares .interval")).to_have_count(2)
        expect(page.locator("#heat-map thead")).to_contain_text("<script>")
        expect(page.locator("#exam")).to_contain_text("<b>收入")

        running = read_overview(RunFolder(tmp_path / "fed"))
        (site,) = [site for site in running.sites if site.name == "<script>"]
        page.locator("#shares").get_by_role("link", name="<script>").click()
        steps = page.locator("#steps")
        expect(steps).to_contain_text(f"<script> has a share of {site.contribution:.1%}")
        expect(steps).to_contain_text(f"Its latest quality is {site.quality:.3f}")
        page.get_by_role("link", name="All sites").click()
        expect(page.locator("#shares")).to_be_visible()
    token = url.split("/")[3]
    logs = [log.read_text() for log in (tmp_path / "fed/logs").iterdir()]
    assert any("dashboard.link" in log for log in logs) and not any(token in log for log in logs)


@pytest.mark.parametrize("count", [5, 110])
def test_pages_fit_a_phone_and_every_site_can_be_opened(browser, tmp_path, count):
    sites = {f"{'long' * 14}{n:03}": 0.5 for n in range(count - 1)} | {"z & #?% 优": 0.4}
    folder = write_run(tmp_path / "run", sites, unagreed=["z & #?% 优"])
    report(folder.root, full=True, budget="100000000")
    with serving(folder) as link, opened(browser, link.url, width=375) as page:
        assert fits(page)
        if count > 100:
            page.get_by_role("navigation").get_by_role("link", name="2").click()
        page.locator("#shares").get_by_role("link", name="z & #?% 优").click()
        expect(page.locator("#steps h2")).to_contain_text("z & #?% 优 has a share")
        assert fits(page)
    file = folder.root / "reports/contributions-full.html"
    with opened(browser, file.as_uri(), width=375) as page:
        page.locator("#shares").get_by_role("link", name="z & #?% 优").click()
        expect(page.get_by_text("Nothing until its sample count is agreed")).to_be_visible()
        assert fits(page)


def test_nothing_is_served_without_the_token_or_to_another_host(tmp_path):
    with serving(write_run(tmp_path / "run", {"north": 0.5})) as link:
        token = link.token
        for path in ["/", "/events", "/%C3%A9/", f"/{token[:-1]}/", f"/{token}x/", f"/?{token}"]:
            status, _, body = get(link, path)
            assert (status, body) == (403, "Open the whole link that fedmerit printed.")
        assert get(link, f"/{token}/", Host="rebound.example")[0] == 400
        for query in ["?site=absent", "?page=2", "?page=x", "events?site=absent"]:
            assert get(link, f"/{token}/{query}")[0] == 404
        status, headers, body = get(link, f"/{token}/", Host="localhost:8000")
        assert status == 200 and "north" in body and token not in body
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Referrer-Policy"] == "no-referrer"


def test_the_link_lasts_until_its_port_is_taken(tmp_path):
    folder = RunFolder(tmp_path)

    def link_on(port):
        listener, link = listen(folder, port)
        with listener:
            assert listener.getsockname() == ("127.0.0.1", link.port)
        return link

    first = link_on(None)
    assert link_on(None) == link_on(first.port) == first
    assert stat.S_IMODE(link_file(folder).stat().st_mode) == 0o600
    with socket.create_server(("127.0.0.1", first.port)):
        with pytest.raises(InvalidInput, match=r"network\.dashboard_port"):
            link_on(first.port)
        assert link_on(None).token != first.token
    link_file(folder).write_bytes(b"\xff damaged")
    assert link_on(None) == saved_link(folder)
