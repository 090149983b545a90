import csv
import io
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pydantic import TypeAdapter
from sklearn.linear_model import Ridge

from tests.service.test_design_problems import problem
from tests.support import Lab, refused, study_of_scores, unique
from tiltcert import Client, TiltcertError
from tiltcert.answers import reply_types
from tiltcert.api.app import create_app
from tiltcert.api.routes import certify
from tiltcert.schema import replies
from tiltcert.schema.certificate import ProblemCertificate

ROLES = ["reader", "lims", "scientist", "admin"]
PUBLIC = {"/health", "/ready", "/public-key"}
PAGES = ["/", "/ui/audit", "/ui/studies/x", "/ui/design-problems", "/ui/design-problems/x"]


def least_role(method, path):
    """As the API guide states it, and not as the code does."""
    if path.startswith("/keys"):
        return "admin"
    if method == "get":
        return "reader"
    return "lims" if path.endswith(("/responses", "/corrections", "/outcomes", "/certify")) else "scientist"


def test_every_route_against_every_role(client, http):
    keys = {role: client.create_key(unique(), role)["key"] for role in ROLES}
    routes = [
        (method, path) for path, methods in http.get("/openapi.json").json()["paths"].items() for method in methods
    ]
    assert len(routes) > 35
    with httpx.Client(base_url=http.base_url) as anyone:
        for method, path in [*routes, *(("get", page) for page in PAGES)]:
            url = re.sub(r"\{\w+\}", "1", path)
            for headers in ({}, {"X-API-Key": "wrong"}):
                assert anyone.request(method, url, headers=headers).status_code == (200 if path in PUBLIC else 401), (
                    path
                )
            for role, key in keys.items():
                status = anyone.request(method, url, headers={"X-API-Key": key}).status_code
                allowed = ROLES.index(role) >= ROLES.index(least_role(method, path))
                assert status in ((200, 404, 422) if allowed else (403,)), (role, method, path)


def test_certify_has_no_dependency_that_its_direct_dispatch_would_skip():
    (route,) = certify.router.routes
    app = create_app(store=None)
    assert (route.dependant.dependencies, route.dependencies, app.router.dependencies) == ([], [], [])
    assert app.user_middleware[-1].cls is certify.Dispatch


def test_a_revoked_key_stops_working_and_the_last_admin_stays(server, client):
    made = client.create_key("robot", "reader")
    with Client(server.url, made["key"]) as robot:
        list(robot.items("surrogates"))
        client.revoke_key(made)
        with refused("unauthorized"):
            list(robot.items("surrogates"))
    first, *others = client.keys()
    assert made["key"] not in str(others)
    for key in others:
        client.revoke_key(key)
    with refused("last-admin-key"):
        client.revoke_key(first)


@pytest.mark.parametrize(
    ("path", "with_key", "length", "status"),
    [
        ("/certify", False, 10**6, 401),
        ("/studies", False, 10**6, 401),
        ("/surrogates", True, 2**30 + 1, 413),
        ("/studies", True, 10**7, 413),
    ],
)
def test_a_refusal_does_not_wait_for_the_body(sqlite_server, path, with_key, length, status):
    url = httpx.URL(sqlite_server.url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        key = sqlite_server.key * with_key
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: x\r\nX-API-Key: {key}\r\nContent-Length: {length}\r\n\r\n".encode()
        )
        assert connection.recv(100).split()[1] == b"%d" % status


def test_a_body_of_no_stated_length_is_cut_off_at_the_limit(http):
    assert http.post("/studies", content=(b" " * 2**20 for _ in range(5))).json()["code"] == "too-large"


@pytest.mark.parametrize(
    ("method", "path", "body", "code", "words"),
    [
        ("POST", "/studies", '{"response": "y", "features": [], "gaol": "minimize"}', "invalid-request", "gaol"),
        ("POST", "/studies", '{"response": "y"}', "invalid-request", "features"),
        ("POST", "/studies", '{"response": "y", "features": ["y"]}', "invalid-request", "used twice"),
        ("POST", "/studies", '{"response": "y", "surrogate": "\\u0000"}', "not-found", "surrogate"),
        ("POST", "/studies", '{"response": "\\ud800", "features": []}', "invalid-request", "response"),
        ("POST", "/studies", "{", "invalid-request", "not JSON"),
        ("POST", "/studies", "[" * 100_000, "invalid-request", "pars"),
        ("POST", "/certify", '{"study": "x", "threshold": 1, "alfa": 0.5}', "invalid-request", "alfa"),
        ("POST", "/certify", '{"study": "x", "threshold": 1, "alpha": 1}', "invalid-request", "alpha"),
        ("POST", "/certify?alpha=0.2", '{"study": "x", "threshold": 1, "alpha": 0.1}', "invalid-request", "once"),
        ("POST", "/certify", "id,x\n1,2", "invalid-request", "study"),
        ("POST", "/certify", '{"study": "no such", "threshold": 1}', "not-found", "no such"),
        ("GET", "/audit?limt=3", "", "invalid-request", "limt"),
        ("GET", "/keys?limit=3", "", "invalid-request", "limit"),
        ("GET", "/studies/%00", "", "not-found", "study"),
        ("GET", "/nowhere", "", "not-found", "/docs"),
        ("DELETE", "/audit", "", "method-not-allowed", "/docs"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_are_problem_documents(http, method, path, body, code, words):
    reply = http.request(method, path, content=body)
    assert reply.headers["content-type"] == "application/problem+json"
    assert (reply.json()["code"], reply.json()["status"]) == (code, reply.status_code)
    assert words in reply.json()["detail"]


def test_a_mistyped_dry_run_does_not_freeze(client, http):
    study = Lab().open(client)
    assert http.post(f"/studies/{study['id']}/freeze?dryrun=true", json={"held_out": True}).status_code == 422
    assert client.study(study)["state"] == "open"


def test_files_come_raw_or_as_multipart_and_results_as_json_or_csv(client, http):
    study, ids = study_of_scores(client, range(1, 10)), ["=1+1", "@cmd", "-5", "+A1", "plain"]
    query, file = {"study": study["id"], "threshold": 80}, "\n".join(["id,mu,note", *(f"{id},100,x" for id in ids)])
    raw, form = (
        http.post("/certify", params=query, content=file),
        http.post("/certify", params=query, files={"file": ("a.csv", file)}),
    )
    assert http.post("/certify", params=query, content=b"").json()["code"] == "invalid-table"
    assert raw.json()["results"] == form.json()["results"]
    assert ([row["id"] for row in raw.json()["results"]], raw.json()["ignored_columns"]) == (ids, ["note"])
    assert http.get(f"/certificates/{raw.json()['id']}").content == raw.content
    assert (
        http.post("/certify", params=query, files={"file": ("a.csv", file)}, data={"alpha": "0.5"}).status_code == 422
    )

    as_csv = http.post("/certify", params=query, content=file, headers={"Accept": "text/csv"})
    assert [row["id"] for row in csv.DictReader(io.StringIO(as_csv.text))] == ["'=1+1", "'@cmd", "-5", "'+A1", "plain"]
    assert http.get(as_csv.headers["content-location"]).json()["results"] == raw.json()["results"]


def test_retries_under_one_idempotency_key_get_one_certificate(server, client, http):
    study, key = study_of_scores(client, range(1, 10)), unique()
    body = {"study": study["id"], "threshold": 80, "candidates": [{"id": "a", "mu": 100}]}

    def send(index):
        # Every other request is a stranger in the same commit, which a repeated key must not roll back.
        content = json.dumps(body, sort_keys=index % 4 == 0)
        return http.post(
            "/certify", content=content, headers={"Idempotency-Key": key if index % 2 == 0 else unique()}
        ).json()["id"]

    with ThreadPoolExecutor(16) as pool:
        ids = list(pool.map(send, range(32)))
    assert (len(set(ids[::2])), len(set(ids)), len(list(client.items("certificates", study=study)))) == (1, 17, 17)
    with refused("idempotency-key-reused"):
        client.certify(study, 81, body["candidates"], idempotency_key=key)
    with Client(server.url, client.create_key("other", "lims")["key"]) as other:
        assert other.certify(study, 80, body["candidates"], idempotency_key=key)["id"] not in ids


def test_concurrent_requests_each_get_their_own_answer_or_their_own_error(client):
    lab = Lab()
    study = lab.calibrated(
        client, "auto", surrogate=client.upload_surrogate(Ridge().fit(lab.candidates[["a", "b"]], lab.candidates["mu"]))
    )
    rows = lab.draw(150, "n", 0.5)[["id", "a", "b"]].to_dict("records") + lab.candidates[["id", "a", "b"]].to_dict(
        "records"
    )
    rows[28]["a"] = rows[100]["b"] = None
    requests = [(50 + index % 2, rows[index : index + 1 + index % 3]) for index in range(200)]

    def send(request):
        try:
            return client.certify(study, *request)["results"]
        except TiltcertError as error:
            return error.errors

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(send, requests))
    assert together == [[pytest.approx(row) for row in send(request)] for request in requests]
    assert together[28][0]["row"] == 1


def test_lists_page_without_gaps(client, http):
    study = study_of_scores(client, range(9))
    issued = [client.certify(study, threshold, [{"mu": 1}])["id"] for threshold in range(5)]
    seen, query = [], {"study": study["id"], "limit": 2}
    for _ in range(3):
        page = http.get("/certificates", params=query).json()
        seen, query["cursor"] = seen + [item["id"] for item in page["items"]], page["next_cursor"]
    assert (seen, query["cursor"]) == (issued, None)

    events = [json.loads(line) for line in http.get("/audit/export").text.splitlines()]
    assert events == list(client.items("audit"))
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))
    receipt = client.certificate(issued[-1])["receipt"]
    assert http.get(f"/audit/{receipt['sequence']}").json()["hash"] == receipt["hash"]


def test_replies_have_exactly_the_documented_shapes(client):
    lab = Lab()
    study = lab.calibrated(client)
    certificate = client.certify(study, 50, fdr=0.1)
    client.add_outcomes(certificate, lab.candidates)
    made = problem(client)[0]
    for shape, reply in [
        (replies.Study, study),
        (reply_types.StudyCertificate, certificate),
        (replies.Advice, client.advice(certificate)),
        (reply_types.Evaluation, client.evaluation(certificate)),
        (ProblemCertificate, client.propose(made, 1, 2, threshold=0)),
        (replies.Tradeoff, client.tradeoff(made, [0], 2)),
        (replies.Event, next(client.items("audit"))),
    ]:
        assert TypeAdapter(shape).validate_python(reply) == reply


def test_the_api_docs_work_offline_and_without_a_key(sqlite_server):
    page = httpx.get(f"{sqlite_server.url}/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) >= 2
    assert all(httpx.get(sqlite_server.url + link).is_success for link in links)


def test_no_key_or_response_reaches_the_log(server, client, http):
    study, secret = study_of_scores(client, [12.345678] * 9), client.create_key("x", "reader")["key"]
    for value in ("13.579246", "24.681357 mM"):
        reply = http.post(
            f"/studies/{study['id']}/responses?no_value=97.531864",
            json=[{"id": "h1", study["response"]: value}],
            headers={"X-Request-ID": "trace-1"},
        )
    assert reply.headers["x-request-id"] == "trace-1"
    http.get(f"/studies?key={secret}")
    log = (server.home / "server.log").read_text()
    assert not [text for text in (server.key, secret, "87.654", "13.579", "24.681", "97.531") if text in log]
    lines = [json.loads(line) for line in log.splitlines()]
    assert [line["code"] for line in lines if line.get("request_id") == "trace-1"] == [
        "response-already-recorded",
        "invalid-table",
    ]
    assert not [line for line in lines if line["level"] == "error"]
