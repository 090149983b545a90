"""The reports and pages, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.service.test_design_problems import problem
from tests.support import Lab, require, unique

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
