"""Homes that released versions wrote must open for good. Add one with each change to what is stored:

    python -m tests.operations.test_stored_homes

The keys in them guard nothing but these tests. Never rewrite one that has been released.
"""

import json
import zipfile
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from benchmarks import servers
from tests.inputs.model_zoo import fitted, table, zoo
from tests.operations.test_proof import opened
from tests.service.test_design_problems import problem
from tests.service.test_plan import Protein
from tests.service.test_targets import Project
from tiltcert import __version__
from tiltcert.follow_up import lookup
from tiltcert.follow_up.replay import replay
from tiltcert.store.verification import verify_database

CAPPED = {"lower_bound", "certified", "reason", "intervals"}
HOMES = Path(__file__).with_name("homes")


def ask(client):
    """Of the frozen candidates, of new ones, and of a design problem."""
    problem_id = next(client.items("design-problems"))["id"]
    return [
        client.certify("stored", 2, fdr=0.2),
        client.certify("stored", 2, table("mixed", 3, 10)[0], alpha=0.2),
        client.intervals(problem_id, 0.5, ["11000", "00111"], threshold=0),
    ]


@pytest.mark.parametrize("archive", sorted(HOMES.glob("*.zip")), ids=lambda path: path.stem)
def test_a_stored_home_opens_verifies_and_certifies_the_same(archive, tmp_path):
    zipfile.ZipFile(archive).extractall(tmp_path)
    kept = json.loads((tmp_path / "certificates.json").read_text())
    with servers.tiltcert(home=tmp_path) as server, server.client() as client:
        assert [client.certificate(certificate) for certificate in kept] == kept
        assert client.evaluation(kept[0])["measured_share"] == 1
        for before, now in zip(kept[:3], ask(client), strict=True):
            for old, new in zip(before["results"], now["results"], strict=True):
                assert {name: new[name] for name in old.keys() - CAPPED} == pytest.approx(
                    {name: old[name] for name in old.keys() - CAPPED}
                )
                # A later rule may lower a bound, and never raises one.
                assert (new["lower_bound"] or -inf) <= (old["lower_bound"] or -inf) + 1e-9
                assert new["certified"] <= old["certified"]
            assert now["provenance"]["rule"] == 2
    with opened(tmp_path) as store:
        verify_database(store.engine, [json.dumps(certificate).encode() for certificate in kept])
        for certificate in kept:
            assert replay(lookup.look_up(store, certificate["id"])) == len(certificate["results"])


def write_home():
    (calibration, responses), (candidates, outcomes) = table("mixed", 1, 150), table("mixed", 2, 60)
    best = outcomes.argsort()[-30:]
    calibration = calibration.assign(id=range(150), y=[None, "<1.2", ">3", *responses[3:]])
    with (
        TemporaryDirectory() as home,
        zipfile.ZipFile(HOMES / f"{__version__}.zip", "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        with servers.tiltcert(home=home) as server, server.client() as client:
            model = fitted(*zoo()["histogram-categories"])
            inputs = {"surrogate": model, "calibration": calibration, "candidates": candidates.iloc[best]}
            client.run_study(name="stored", response="y", threshold=2, held_out=True, **inputs)
            client.correct("stored", "5", 2.5, "Transcribed wrongly.")
            client.tradeoff(problem(client)[0], [0, 1], 3)
            certificates = ask(client)
            client.add_outcomes(
                certificates[0], [{"id": row + 1, "y": value} for row, value in enumerate(outcomes[best])]
            )
            client.correct_outcome(certificates[0], "1", 2.5, "Mistyped.")
            protein = Protein(measured=1100)
            pilot = protein.plan(client, pilot=24).order()
            results = protein.measure(pilot["variant"]).assign(id=pilot["id"].to_numpy())
            certificates += [
                protein.plan(client, pilot=24, responses=results),
                Protein(seed=1).plan(client, wells=9),
                Project().run(client, hits=20),
            ]
        for name in ("database.txt", "tiltcert.db", "admin.key", "signing-key.pem"):
            archive.write(Path(home) / name, name)
        archive.writestr("certificates.json", json.dumps(certificates))


if __name__ == "__main__":
    write_home()
