"""The reports and pages, in headless Chromium."""

import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import sync_playwright

from benchmarks.servers import free_port
from tests.operations.test_faults import wait_until
from tests.service.test_design_problems import problem
from tests.support import Lab, refused, require, study_of_scores, unique
from tiltcert import Client

HOSTILE = "<img src=x onerror=alert(1)>$\\frac{$ {{7*7}}"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    require(program, "Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    context = browser.new_context()
    yield context.new_page()
    context.close()


def open_report(page, client, certificate, tmp_path):
    """From a file, as a colleague would."""
    (path := tmp_path / "report.html").write_bytes(client.export(certificate, "html"))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert set(requests) == {path.as_uri()}
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.set_viewport_size({"width": 1200, "height": 800})
    return page.inner_text("main")


def sign_in(page, server, key=None):
    page.goto(server.url)
    page.fill("input[name=key]", key or server.key)
    page.click("button")


@pytest.mark.parametrize(
    ("goal", "threshold", "words"), [("maximize", 52, "at least 52"), ("minimize", 58, "at most 58")]
)
def test_a_report_leads_with_the_order_and_carries_all_of_it(page, client, tmp_path, goal, threshold, words):
    lab = Lab(candidates=300)
    certificate = client.certify(lab.calibrated(client, "auto", goal=goal), threshold, wells=150)
    client.add_outcomes(certificate, lab.candidates)
    text = open_report(page, client, certificate, tmp_path)
    floor = certificate.plate["hits_at_least"]
    assert page.inner_text("h1").startswith(f"Make these 150: at least {floor}")
    assert all(
        part in text for part in (words, "tiltcert verify", "no promise about one given", f"of {floor} was reached")
    )
    assert f"Floor: {floor} of 150" in page.text_content("#plot-plate svg")
    page.locator("summary").first.click()
    assert page.locator("#order td:first-child:visible").all_inner_texts() == certificate.order()["id"].tolist()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all 150").click()
    assert download.value.path().read_bytes() == client.export(certificate, "order")
    assert page.locator("figure svg").count() == 5


def test_a_design_report_has_its_sets_and_the_tradeoff(page, client, tmp_path):
    made = problem(client)[0]
    client.tradeoff(made, [0, 1, 50], 10)
    assert "Confidence set" in open_report(page, client, client.propose(made, 1, 8), tmp_path)
    assert [figure.get_attribute("id") for figure in page.locator("figure").all()] == ["plot-sets", "plot-tradeoff"]


def test_a_report_grows_with_its_order_and_not_with_its_candidates(client):
    lab = Lab()
    assert (
        len(
            client.export(
                client.certify(lab.calibrated(client), 50, lab.draw(100_000, "n", 0.5), allow_drift=True, wells=96),
                "html",
            )
        )
        < 500_000
    )


def test_users_text_stays_text_on_every_page_and_plot(page, server, client, tmp_path):
    lab = Lab()
    lab.candidates.loc[0, "id"] = HOSTILE
    study = lab.calibrated(client, name=(name := HOSTILE + unique()), unit=HOSTILE, model_ref=HOSTILE)
    client.correct(study, "h1", 50, HOSTILE)
    open_report(page, client, client.certify(study, 50), tmp_path)
    assert "<img src=x" in page.text_content("#plot-bounds svg")
    sign_in(page, server)
    for link in (name, "Its audit trail", "certificate issued"):
        page.get_by_role("link", name=link).click()
        assert HOSTILE in page.inner_text("main")
        assert page.locator("img").count() == 0


def test_a_signed_in_browser_reads_but_cannot_change_anything(page, server, client):
    study, key = Lab().frozen(client), client.create_key("browser", "admin")
    sign_in(page, server, "wrong")
    assert "not valid" in page.inner_text("main")
    sign_in(page, server, key["key"])
    page.get_by_role("link", name=study["name"]).click()
    assert all(part in page.inner_text("main") for part in ("Frozen", "Send the 300 responses", "Outlook"))
    (cookie,) = page.context.cookies()
    assert cookie["httpOnly"]
    assert key["key"] not in cookie["value"]

    # Even from the service's own origin, where the cookie is sent.
    assert page.request.post(f"{server.url}/studies/{study['id']}/seal").status == 401
    for action in (f"/studies/{study['id']}/seal", "/ui/sign-out"):
        page.goto(f'data:text/html,<form method=post action="{server.url}{action}"><button>Go</button></form>')
        page.click("button")
    assert client.study(study)["state"] == "frozen"
    assert page.goto(server.url).status == 200
    client.revoke_key(key)
    assert page.goto(server.url).status == 401


def test_a_design_report_keeps_its_own_sweep_and_its_sets_on_a_phone_and_on_paper(page, server, client, tmp_path):
    made = problem(client)[0]
    client.tradeoff(made, [0, 1], 10, threshold=0)
    client.tradeoff(made, [0, 1, 2], 10, threshold=0, alpha=0.3)
    certificate = client.propose(made, 1, 8, threshold=0)
    client.tradeoff(made, [0, 1, 2, 3], 10, threshold=0)
    open_report(page, client, certificate, tmp_path)
    assert page.locator("table").last.locator("tbody tr").count() == 2
    # A4 less margins of an inch is 602 px wide.
    for medium, width in (("screen", 390), ("print", 602)):
        page.emulate_media(media=medium)
        page.set_viewport_size({"width": width, "height": 800})
        box = page.get_by_role("columnheader", name="Confidence set").first.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] <= width
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.emulate_media(media="screen")
    sign_in(page, server)
    page.goto(f"{server.url}/ui/design-problems/{made['id']}")
    assert page.locator("#sweep tbody tr").count() == 4


def test_a_certificate_that_no_longer_stands_says_so_everywhere(page, server, client, tmp_path):
    study = Lab().calibrated(client)
    certificate = client.certify(study, 50, wells=9)
    client.correct(study, "h7", 1, "Misread.")
    sign_in(page, server)
    page.goto(f"{server.url}/certificates/{certificate['id']}?format=html")
    page.get_by_role("link", name="newer certificates").click()
    assert "Superseded" in page.inner_text("table >> nth=-1")
    page.get_by_role("link", name="Its audit trail").click()
    assert "row h7: Misread." in page.inner_text("main")
    assert client.export(certificate, "order").splitlines()[1].endswith(b",superseded")

    client.withdraw(study, "Drift.")
    open_report(page, client, certificate, tmp_path)
    assert (page.inner_text("h1")[:9], page.locator(".good, #order").count()) == ("Withdrawn", 0)
    assert client.export(certificate, "csv").splitlines()[1].endswith(b",withdrawn")
    with refused("study-withdrawn"):
        client.export(certificate, "order")
    with refused("study-withdrawn"):
        client.freeze(client.withdraw(Lab().open(client), "Wrong plate."), held_out=True)


def test_large_values_keep_the_digits_that_tell_them_apart(page, client, tmp_path):
    study = study_of_scores(client, [0.0] * 19)
    open_report(page, client, client.certify(study, 1550, [{"mu": 1550.3}, {"mu": 1549.8}]), tmp_path)
    assert [
        float(cell.replace(",", "")) for cell in page.locator("td:nth-child(3)").all_inner_texts()
    ] == pytest.approx([1550.3, 1549.8], abs=0.011)


def test_studies_can_be_searched_and_the_trail_paged_both_ways(page, server, client):
    owner = unique("Bench")
    with Client(server.url, client.create_key(owner, "scientist")["key"]) as scientist:
        scientist.certify(study := Lab().calibrated(scientist), 50)
    Lab().open(client)
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, server)
    page.fill("input[type=search]", owner.lower())
    page.get_by_role("button", name="Search").click()
    assert page.locator("td:visible").all_inner_texts() == [study["name"], "calibrated", owner, "1"]

    page.goto(f"{server.url}/ui/audit?limit=2&study={study['id']}")
    newest = page.locator("td:first-child").all_inner_texts()
    page.get_by_role("link", name="Older").click()
    page.get_by_role("link", name="Newer").click()
    assert page.locator("td:first-child").all_inner_texts()[:2] == newest


def test_the_api_pages_work_as_offered_and_stay_on_the_server(page, server):
    reached = []
    page.route(
        lambda url: not url.startswith(server.url), lambda route: (reached.append(route.request.url), route.abort())
    )
    page.goto(f"{server.url}/redoc")
    page.wait_for_selector("text=Which model-proposed designs")
    page.goto(f"{server.url}/docs")
    page.locator(".opblock-summary-path[data-path='/certify']").click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_request("**/certify*") as sent:
        page.get_by_role("button", name="Execute").click()
    assert (sent.value.url, reached) == (f"{server.url}/certify", [])


def test_a_shared_link_survives_sign_in_behind_the_documented_proxy(browser, server, client, tmp_path):
    require(shutil.which("nginx") and shutil.which("openssl"), "nginx and openssl are not both on PATH")
    port, certificate = free_port(), client.certify(Lab().calibrated(client), 50)
    keys = ["-keyout", tmp_path / "tiltcert.key", "-out", tmp_path / "tiltcert.crt"]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", *keys],
        check=True,
        capture_output=True,
    )
    site = (Path(__file__).parents[2] / "docs/operations.md").read_text().split("```nginx")[1].split("```")[0]
    site = (
        site.replace("443", f"127.0.0.1:{port}")
        .replace("/etc/ssl", str(tmp_path))
        .replace("http://127.0.0.1:8000", server.url)
    )
    (tmp_path / "nginx.conf").write_text(f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {site} }}")
    with (
        subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx,
        ExitStack() as stack,
    ):
        stack.callback(nginx.terminate)
        wait_until((tmp_path / "nginx.pid").exists)
        page = stack.enter_context(browser.new_context(ignore_https_errors=True)).new_page()
        assert page.goto(f"https://127.0.0.1:{port}/ui/sign-in").status == 401
        page.goto(f"https://127.0.0.1:{port}/certificates/{certificate['id']}?format=html&utm_source=mail")
        for key in ("wrong", server.key):
            page.fill("input[name=key]", key)
            page.click("button")
        assert certificate["id"] in page.inner_text("main")
        assert page.context.cookies()[0]["secure"]
        page.get_by_role("link", name=certificate["study"]).click()
        page.get_by_role("button", name="Sign out").click()
        assert "Sign in" in page.inner_text("h1")
    reply = httpx.post(f"{server.url}/ui/sign-in", data={"key": server.key, "next": "//elsewhere.invalid"})
    assert reply.headers["location"] == "/"
