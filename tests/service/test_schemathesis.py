import subprocess
import sys
from pathlib import Path

from benchmarks import servers
from tests.service.test_design_problems import FEATURES, LIBRARY
from tests.support import Lab


def test_generated_requests_find_no_server_error_and_no_reply_off_its_schema(database, tmp_path):
    with servers.tiltcert(database_url=database) as server, server.client() as client:
        # The names in the document's examples, so that requests get past "not found".
        client.certify(Lab().calibrated(client, name="round-3"), 50)
        problem = client.create_design_problem("y", FEATURES, 1, name="blue-96")
        client.put_library(problem, LIBRARY)
        client.put_measurements(problem, LIBRARY.assign(y=LIBRARY["a"] + LIBRARY["b"] / 3))
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = [
            "--checks",
            "not_a_server_error,response_schema_conformance",
            "--phases",
            "examples,coverage,fuzzing",
            "--max-examples",
            "15",
            "--seed",
            "0",
        ]
        done = subprocess.run(
            [*command, *options, "-H", f"X-API-Key: {server.key}"], cwd=tmp_path, capture_output=True, text=True
        )
        log = (server.home / "server.log").read_text()
    assert done.returncode == 0, done.stdout[-6000:]
    assert log.count('"message":"request"') > 1000
    assert '"level":"error"' not in log
