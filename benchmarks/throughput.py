"""tiltcert, with default settings, against a plain service and MLServer. They take turns in one run.

python -m benchmarks.throughput [--baseline FILE] [--mlserver PROGRAM] [--postgres URL]

It needs `wrk`. docs/speed.md describes the baseline and the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import joblib
import numpy as np

from benchmarks import servers
from benchmarks.reporting import print_table
from benchmarks.superconductors import RESPONSE, superconductors

ONE_THREAD = {"OMP_NUM_THREADS": "1"}
LOADS = {
    "1 candidate, 16 connections": (1, 16),
    "1 candidate, 1 connection": (1, 1),
    "200 candidates, 4 connections": (200, 4),
}


class Bench:
    def __init__(self, folder, options):
        self.folder, self.options, self.study = folder, options, superconductors(options.seed)
        self.rng = np.random.default_rng(options.seed)
        joblib.dump(self.study.model, folder / "surrogate.joblib")
        calibration = self.study.calibration[["id", *self.study.features, RESPONSE]]
        calibration.rename(columns={RESPONSE: "y"}).to_csv(folder / "calibration.csv", index=False)
        self.frozen = self.study.fresh(200, self.rng)
        # Enough single designs that none is sent twice: storing a repeated input would cost nothing.
        self.singles = self.study.fresh(20_000, self.rng).to_dict("records")
        self.large, rows = folder / "large.json", self.study.fresh(50_000, self.rng).to_dict("records")
        self.large.write_text(self.body([rows[0] | {"id": "00000000"}, *rows[1:]]))
        os.sync()

    def body(self, rows):
        return json.dumps({"study": "speed", "threshold": 80, "alpha": 0.1, "candidates": rows})

    def new_bodies(self, size):
        batch = f"{self.rng.integers(2**32):x}"
        rows = [row | {"id": f"{batch}-{row['id']}"} for row in self.singles]
        return self.write([self.body(rows[start : start + size]) for start in range(0, len(rows), size)])

    def write(self, bodies):
        (path := self.folder / "bodies.jsonl").write_text("\n".join(bodies))
        os.sync()  # or the servers' first commits would wait behind this file
        return path

    @contextmanager
    def tiltcert(self, **settings):
        with servers.tiltcert(**settings) as server, server.client() as client:
            self.study.calibrate(client, "speed", candidates=self.frozen)
            yield server

    def baseline(self):
        port, module = servers.free_port(), Path(self.options.baseline).resolve()
        command = [
            sys.executable,
            "-B",
            "-m",
            "uvicorn",
            f"{module.stem}:app",
            "--app-dir",
            module.parent,
            "--no-access-log",
        ]
        return servers.running([*command, "--port", port], port, environment=ONE_THREAD | {"STUDY": str(self.folder)})

    def mlserver(self):
        model = {
            "name": "speed",
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "surrogate.joblib"},
        }
        ports = {f"{name}_port": servers.free_port() for name in ("http", "grpc", "metrics")}
        (self.folder / "model-settings.json").write_text(json.dumps(model))
        (self.folder / "settings.json").write_text(
            json.dumps({"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports})
        )
        command, ready = [self.options.mlserver, "start", self.folder], "/v2/models/speed/ready"
        return servers.running(
            command,
            ports["http_port"],
            ready=ready,
            environment=ONE_THREAD | {"PYTHONWARNINGS": "ignore"},
            cwd=self.folder,
        )

    def load(self, server, bodies, connections, *, path="/certify", seconds=None):
        script, duration = Path(__file__).with_name("load.lua"), f"{seconds or self.options.seconds}s"
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            "-d",
            duration,
            "--timeout",
            "30s",
            "-s",
            script,
            server.url + path,
        ]
        output = subprocess.run([*command, "--", bodies, server.key or "none"], capture_output=True, check=True)
        figures = json.loads(output.stdout.splitlines()[-1])
        assert not figures["failed"], f"{figures['failed']} requests to {server.url} failed"
        return figures

    def turns(self, measures):
        """The median of each figure over the rounds, for each of `measures`."""
        rounds = [{name: measure() for name, measure in measures.items()} for _ in range(self.options.rounds)]
        return {
            name: {figure: statistics.median(r[name][figure] for r in rounds) for figure in rounds[0][name]}
            for name in measures
        }

    def send_large(self, server):
        """By curl, so that sending takes nothing from this process. Returns the seconds that it took."""
        with self.large.open("r+b") as file:  # a new first id each time, so that the inputs are stored again
            file.seek(file.read(200).index(b'"id": "') + 7)
            file.write(b"%08x" % self.rng.integers(2**32))
        headers = ["-H", f"X-API-Key: {server.key}", "-H", "Content-Type: application/json", "-H", "Expect:"]
        command = ["curl", "-sSf", "-X", "POST", "-T", self.large, "-o", os.devnull, "-w", "%{time_total}", *headers]
        return float(subprocess.run([*command, f"{server.url}/certify"], capture_output=True, check=True).stdout)

    def post_large(self, server):
        with servers.peak_memory(server.process) as peak:
            seconds = self.send_large(server)
        return {"seconds": seconds, "megabytes": peak()}

    def singles_during(self, server, work):
        """Requests fall due every 10 ms and are timed from then, so that a stall counts for all that it delays."""

        def send(row, due):
            http.post(f"{server.url}/certify", content=self.body([row])).raise_for_status()
            return 1000 * (time.perf_counter() - due)

        with ThreadPoolExecutor(17) as pool, httpx.Client(headers={"X-API-Key": server.key}, timeout=60) as http:
            busy, started, sent = pool.submit(lambda: [work() for _ in range(5)]), time.perf_counter(), []
            while not busy.done():
                due = started + 0.01 * len(sent)
                time.sleep(max(0, due - time.perf_counter()))
                sent.append(pool.submit(send, self.singles[len(sent)], due))
            busy.result()
            delays = [each.result() for each in sent]
        return (
            f"median {np.median(delays):.0f} ms, p99 {np.quantile(delays, 0.99):.0f} ms, slowest {max(delays):.0f} ms"
        )

    def freezer(self, server):
        with server.client() as client:
            study = client.create_study(RESPONSE, client.upload_surrogate(self.study.model))
            client.put_table(study, "calibration", self.study.designs(self.study.calibration))
            client.put_table(study, "candidates", self.study.fresh(5000, self.rng))
        url, options = (
            f"{server.url}/studies/{study['id']}/freeze?dry_run=true",
            {"held_out": True, "reuse_calibration": True},
        )
        return lambda: httpx.post(url, json=options, headers={"X-API-Key": server.key}, timeout=600).raise_for_status()


def rate(figures, baseline=None):
    times = f" (**{figures['rate'] / baseline['rate']:.1f}×**)" if baseline else ""
    return f"{figures['rate']:,.0f}/s{times}, median {figures['median']:.1f} ms, p99 {figures['p99']:.1f} ms"


def large(figures, baseline=None):
    times = f" (**{baseline['seconds'] / figures['seconds']:.1f}×**)" if baseline else ""
    return f"{figures['seconds']:.2f} s{times}, peak {figures['megabytes']:,.0f} MB"


def compare(bench, running):
    """`running` holds the servers by name, with the baseline first if there is one."""
    rows, ours = [], {name: server for name, server in running.items() if name != "Plain service"}
    for server in running.values():
        bench.load(server, bench.new_bodies(1), 4, seconds=2)
    for work, (size, connections) in LOADS.items():
        results = bench.turns(
            {
                name: lambda s=server, n=size, c=connections: bench.load(s, bench.new_bodies(n), c)
                for name, server in running.items()
            }
        )
        rows.append([work, *(rate(results[name], name in ours and results.get("Plain service")) for name in running)])
    results = bench.turns({name: lambda s=server: bench.post_large(s) for name, server in running.items()})
    rows.append(
        [
            "50,000 candidates as JSON",
            *(large(results[name], name in ours and results.get("Plain service")) for name in running),
        ]
    )
    for work, make in {"a batch of 50,000": lambda s: lambda: bench.send_large(s), "a freeze": bench.freezer}.items():
        rows.append(
            [
                f"Singles during {work}",
                *(bench.singles_during(s, make(s)) if n in ours else "" for n, s in running.items()),
            ]
        )
    print_table(["Work", *running], rows)


def compare_with_mlserver(bench, ours):
    tensor = {"name": "x", "shape": [1, len(bench.study.features)], "datatype": "FP64"}
    bodies = [json.dumps({"inputs": [tensor | {"data": list(row.values())[1:]}]}) for row in bench.singles]
    with bench.mlserver() as theirs:
        results = bench.turns(
            {
                "MLServer": lambda: bench.load(theirs, bench.write(bodies), 16, path="/v2/models/speed/infer"),
                "tiltcert": lambda: bench.load(ours, bench.new_bodies(1), 16),
            }
        )
    row = ["1 candidate, 16 connections", rate(results["MLServer"]), rate(results["tiltcert"], results["MLServer"])]
    print_table(["Work", "MLServer, predictions only", "tiltcert"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", help="the plain service's Python file")
    parser.add_argument("--mlserver", help="the mlserver program, from an environment of its own")
    parser.add_argument("--postgres", help="the URL of an empty database")
    parser.add_argument("--workers", type=int, default=2, help="also measure with this many workers, if above 1")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, ExitStack() as stack:
        bench = Bench(Path(folder), options)
        wanted = {
            "Plain service": options.baseline and bench.baseline(),
            "tiltcert": bench.tiltcert(),
            "On Postgres": options.postgres and bench.tiltcert(database_url=options.postgres),
            f"With {options.workers} workers": options.workers > 1 and bench.tiltcert(workers=options.workers),
        }
        running = {name: stack.enter_context(server) for name, server in wanted.items() if server}
        compare(bench, running)
        if options.mlserver:
            compare_with_mlserver(bench, running["tiltcert"])


if __name__ == "__main__":
    main()
