"""Everything that a user calls, small and large, through HTTP, the client and the command line.

python -m benchmarks.timings [studies] [formats] [surrogates] [commands] [plans] [designs] [trail]
"""

import io
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import joblib
import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn import ensemble, gaussian_process, linear_model, neighbors, neural_network, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import datasets, design_sets, servers
from benchmarks.reporting import print_table
from benchmarks.superconductors import RESPONSE, superconductors
from tiltcert.conformal.feedback import ConfidenceSet, Rule

TRAIL_EVENTS = 200_000

rng = np.random.default_rng(7)


def timed(work, repeats=1):
    """The median, in words."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    median = np.median(seconds)
    return f"{median:.1f} s" if median >= 1 else f"{1000 * median:.{int(median < 0.01)}f} ms"


def run(*arguments, **settings):
    environment = os.environ | {f"TILTCERT_{name.upper()}": str(value) for name, value in settings.items()}
    done = subprocess.run(
        [sys.executable, "-m", "tiltcert", *map(str, arguments)], env=environment, capture_output=True
    )
    assert done.returncode in (0, 3), done.stderr


def studies(study, _folder):
    rows = []
    for size, count in ((1530, 200), (15_300, 2000), (100_000, 100_000)):
        calibration = study.calibration if size == 1530 else study.fresh(size, rng, temperature=np.inf)
        candidates = study.fresh(count, rng)
        responses = pd.DataFrame(
            {
                "id": calibration["id"],
                RESPONSE: study.model.predict(calibration[study.features]) + rng.normal(0, 9, len(calibration)),
            }
        )
        with servers.tiltcert() as server, server.client() as client:
            made = client.create_study(RESPONSE, client.upload_surrogate(study.model))
            client.put_table(made, "candidates", candidates)
            steps = [
                timed(lambda: client.put_table(made, "calibration", study.designs(calibration))),
                timed(lambda: client.freeze(made, held_out=True)),
                timed(lambda: client.add_responses(made, responses)),
                timed(lambda: client.certify(made, 80), 5),
                timed(lambda: client.certify(made, 80, fdr=0.1), 5),
                timed(lambda: client.certify(made, 80, wells=96), 5),
            ]
            certificate = client.certify(made, 80)
            report = timed(lambda: client.export(certificate, "html"), 3)
            rows.append(
                [f"{size:,} + {count:,}", *steps, f"{report}, {len(client.export(certificate, 'html')) / 1e6:.2f} MB"]
            )
    print_table(
        [
            "Calibration + candidates",
            "Upload",
            "Freeze",
            "Responses",
            "Certify",
            "With `fdr`",
            "With `wells`",
            "Report",
        ],
        rows,
    )


def formats(study, _folder):
    def workbook(frame):
        frame.to_excel(file := io.BytesIO(), index=False)
        return file.getvalue()

    writers = {
        "JSON": (lambda frame: frame.to_json(orient="records").encode(), 100_000),
        "CSV": (lambda frame: frame.to_csv(index=False).encode(), 100_000),
        "CSV, semicolons and decimal commas": (
            lambda frame: frame.to_csv(index=False, sep=";", decimal=",").encode(),
            100_000,
        ),
        "Parquet": (lambda frame: frame.to_parquet(), 100_000),
        "XLSX": (workbook, 10_000),
        "DataFrame, by the client": (lambda frame: frame, 100_000),
        "Dictionaries, by the client": (lambda frame: frame.to_dict("records"), 100_000),
    }
    rows, batches = [], {count: study.fresh(count, rng) for count in (1, 200, 10_000, 100_000)}
    for name, (write, most) in writers.items():
        with servers.tiltcert() as server, server.client() as client:
            made, cells = study.calibrate(client, "formats", candidates=study.fresh(2000, rng)), []
            for count, batch in batches.items():
                if count <= most:
                    table = write(batch)
                    with servers.peak_memory(server.process) as peak:
                        cells.append(timed(lambda: client.certify(made, 80, table), 9 if count < 1000 else 1))
            rows.append([name, *cells, *["–"] * (len(batches) - len(cells)), f"{peak():,.0f} MB"])
    print_table(["New candidates as", *(f"{count:,}" for count in batches), "Server's peak"], rows)


def surrogates(study, _folder):
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    kernel = gaussian_process.kernels.RBF(10) + gaussian_process.kernels.WhiteKernel(0.1)
    models = {
        "Ridge": linear_model.Ridge(),
        "Histogram boosting": ensemble.HistGradientBoostingRegressor(),
        "Random forest": ensemble.RandomForestRegressor(max_features=0.2),
        "Gaussian process": gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True, optimizer=None),
        "MLP": neural_network.MLPRegressor(learning_rate_init=0.01, early_stopping=True),
        "SVR": svm.SVR(C=30),
        "Nearest neighbours": neighbors.KNeighborsRegressor(),
        "xgboost": XGBRegressor(),
        "LightGBM": LGBMRegressor(verbose=-1),
    }
    training, rows = study.training[:2000], []
    batches = [study.fresh(1, rng).to_dict("records"), study.fresh(200, rng), study.fresh(10_000, rng)]
    with servers.tiltcert() as server, server.client() as client:
        for name, model in models.items():
            fitted = make_pipeline(StandardScaler(), model).fit(training[study.features], training[RESPONSE])
            time.sleep(3)  # uploads are far apart, so the process for the next one has started
            upload = timed(lambda: client.upload_surrogate(fitted))
            made = study.calibrate(client, name, model=fitted, candidates=study.fresh(2000, rng))
            rows.append(
                [
                    name,
                    upload,
                    *(
                        timed(lambda: client.certify(made, 80, batch), 9 if len(batch) < 1000 else 1)
                        for batch in batches
                    ),
                ]
            )
    print_table(["Surrogate, on 2,000 rows", "Upload", "1 candidate", "200", "10,000"], rows)


def commands(study, folder):
    def start():
        with servers.tiltcert():
            pass

    history, home = Path(os.environ["TILTCERT_DATA"]) / "superconductivity.csv.gz", {"home": folder / "home"}
    joblib.dump(study.model, folder / "model.joblib")
    study.calibration.to_csv(folder / "measured.csv", index=False)
    rows = [
        ["`--help`", timed(lambda: run("--help"), 5)],
        ["`serve`, until ready and stopped again", timed(start, 3)],
        ["`demo`", timed(lambda: run("demo"))],
        ["`split`, 21,263 rows", timed(lambda: run("split", history, "--out", folder))],
        [
            "`train`, 13,821 rows",
            timed(lambda: run("train", folder / "training.csv", "--response", RESPONSE, "--out", folder / "m")),
        ],
    ]
    certify = [
        "certify",
        f"--surrogate={folder}/model.joblib",
        f"--calibration={folder}/measured.csv",
        f"--response={RESPONSE}",
    ]
    certify += [
        "--threshold=80",
        "--held-out",
        "--reuse-calibration",
        f"--candidates={folder}/new.csv",
        f"--out={folder}/out.csv",
    ]
    with servers.tiltcert() as server:
        for count in (200, 100_000):
            study.fresh(count, rng).to_csv(folder / "new.csv", index=False)
            rows.append([f"`certify`, a whole study of {count:,} candidates", timed(lambda: run(*certify, **home))])
            rows.append(
                ["The same, against a running server", timed(lambda: run(*certify, url=server.url, api_key=server.key))]
            )
    print_table(["Command", "Time"], rows)


def plans(_study, folder):
    """Against benchmarks/plain_plan.py. The largest library is GB1's designs with a fifth letter."""
    gb1 = datasets.frame("gb1")[["id", "y"]].set_axis(["variant", "y"], axis=1).sample(frac=1, random_state=rng)
    longer = pd.concat([gb1.assign(variant=gb1["variant"] + letter) for letter in "ACDEFGH"]).sample(
        frac=1, random_state=rng
    )
    files, rows = [folder / "history.csv", folder / "library.csv"], []
    for designs, measured, offered in ((gb1, 300, 3000), (gb1, 2000, len(gb1) - 2000), (longer, 5000, 1_000_000)):
        designs[:measured].to_csv(files[0], index=False)
        designs[["variant"]][measured : measured + offered].to_csv(files[1], index=False)
        plan = ["tiltcert", "plan", *files, "--response=y", f"--order={folder}/order.csv"]
        programs = [["benchmarks.plain_plan", *files], [*plan, "--threshold=1"], [*plan, "--threshold=0.5"]]
        # On the largest library the plain script's Gaussian process would need 20 billion kernel values.
        is_run = [offered < 1_000_000, True, True]
        cells = [
            with_memory(each, folder / str(measured)) if runs else "–"
            for each, runs in zip(programs, is_run, strict=True)
        ]
        rows.append([f"{measured:,} + {offered:,}", *cells])
    print_table(["History + library", "A plain script", "`tiltcert plan`", "Asked again"], rows)


def with_memory(module_and_arguments, home):
    started = time.perf_counter()
    command, environment = [sys.executable, "-m", *module_and_arguments], os.environ | {"TILTCERT_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3), command
    # A child starts with this process's peak, so a smaller one of its own does not show.
    is_own = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{time.perf_counter() - started:.1f} s" + f", {usage.ru_maxrss / 1000:,.0f} MB" * is_own


def plain_rank_one(campaign, design, inverse_temperature, alpha):
    """No refits, but every exponential: n × grid × library of them."""
    fits, kept = campaign.ridge.with_trial_row(campaign.library[design]), []
    full, influence = fits.full_fit @ campaign.library.T, fits.influence @ campaign.library.T
    for trial, residuals in zip(design_sets.GRID, fits.residuals(design_sets.GRID), strict=True):
        energy = inverse_temperature * (full[0] + trial * full[1] - residuals[:, None] * influence)
        log_weights = inverse_temperature * (np.append(campaign.ridge.responses, trial) - residuals) - np.log(
            np.exp(energy).sum(axis=1)
        )
        kept.append(
            np.exp(log_weights - logsumexp(log_weights))[np.abs(residuals) < abs(residuals[-1]) - 1e-9].sum()
            < 1 - alpha
        )
    return kept


def designs(_study, folder):
    terms, spent, peak = design_sets.library(), np.zeros(2), 0
    with threadpool_limits(1):
        for inverse_temperature in (2, 4, 6) * 4:
            campaign = design_sets.campaign(terms, "red", 192, rng)
            (design,), rule = (
                campaign.draw(inverse_temperature, 1, rng),
                Rule(inverse_temperature, 0.1, "feedback", "both"),
            )
            clock = [time.perf_counter()]
            plain = plain_rank_one(campaign, design, inverse_temperature, 0.1)
            clock.append(time.perf_counter())
            ConfidenceSet(campaign, design, rule).intervals(design_sets.GRID)
            spent += np.diff([*clock, time.perf_counter()]) / 12
            tracemalloc.start()
            assert ConfidenceSet(campaign, design, rule).keeps(design_sets.GRID).tolist() == plain
            peak = max(peak, tracemalloc.get_traced_memory()[1] + terms.nbytes)
            tracemalloc.stop()
    rows = [["One set, n = 192, library of 8,192: plain rank-one form", f"{1000 * spent[0]:.0f} ms"]]
    rows.append(
        [
            "The same in tiltcert, with its ends refined",
            f"{1000 * spent[1]:.0f} ms (**{spent[0] / spent[1]:.0f}×**), {peak / 1e6:.0f} MB of arrays",
        ]
    )

    library = Path(os.environ["TILTCERT_DATA"]) / "gb1.csv.gz"
    datasets.frame("gb1").sample(384, replace=True, random_state=rng)[["id", "y"]].to_csv(folder / "measured.csv")
    design = [
        "design",
        "--library",
        library,
        "--measurements",
        folder / "measured.csv",
        "--response=y",
        "--features=p*",
        "--degree=1",
    ]
    seconds = timed(
        lambda: run(*design, "--penalty=1", "--inverse-temperature=4", "--count=10", "--seed=0", home=folder / "home")
    )
    print_table(
        ["Design sets", "Time"], [*rows, ["`tiltcert design`, 10 designs from GB1's 149,361, n = 384", seconds]]
    )


def trail(_study, folder):
    with servers.tiltcert(home=folder / "home") as server, server.client() as client:
        made = client.create_study("y", features=[], name="long")
        client.put_table(made, "calibration", [{"id": row, "mu": 0} for row in range(99)])
        client.freeze(made, method="uniform", held_out=True)
        client.add_responses(made, [{"id": row, "y": row} for row in range(99)])
        (folder / "bodies").write_text(
            "\n".join(f'{{"study": "long", "threshold": 1, "candidates": [{{"mu": {mu}}}]}}' for mu in range(9999))
        )
        http, events = httpx.Client(base_url=server.url, headers={"X-API-Key": server.key}, timeout=600), 0
        for _ in range(300):
            if events < TRAIL_EVENTS:
                load = [
                    "wrk",
                    "-t1",
                    "-c32",
                    "-d5s",
                    "-s",
                    Path(__file__).with_name("load.lua"),
                    f"{server.url}/certify",
                ]
                subprocess.run([*load, "--", folder / "bodies", server.key], capture_output=True, check=True)
                events = http.get("/audit?newest_first=true&limit=1").json()["items"][0]["sequence"]

        def export():
            with http.stream("GET", "/audit/export") as reply, (folder / "export").open("wb") as file:
                file.writelines(reply.iter_bytes())

        paths = [
            "/audit?cursor=180000",
            "/certificates?cursor=180000",
            "/certificates?study=long&newest_first=true",
            "/studies",
        ]
        rows = [[f"`GET {path}`", timed(lambda: http.get(path).raise_for_status(), 5)] for path in paths]
        rows.append(["`GET /audit/export`", timed(export)])
    rows.append(["`audit verify`, of the export", timed(lambda: run("audit", "verify", folder / "export"))])
    rows.append(
        [
            "`audit verify`, of the database, with every signature",
            timed(lambda: run("audit", "verify", home=folder / "home")),
        ]
    )
    size = (folder / "home/tiltcert.db").stat().st_size
    print_table([f"A trail of {events:,} events ({size / 1e9:.1f} GB)", "Time"], rows)


if __name__ == "__main__":
    sections = {
        section.__name__: section for section in (studies, formats, surrogates, commands, plans, designs, trail)
    }
    for name in sys.argv[1:] or sections:
        with TemporaryDirectory() as scratch:
            sections[name](superconductors(200), Path(scratch))
