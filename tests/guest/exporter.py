"""Asks `pmccount serve` in a guest for its metrics, and lets a Prometheus on the host do so."""

import base64
import contextlib
import gzip
import json
import re
import socket
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from machine import CACHE

PROMETHEUS = CACHE / "prometheus/usr/bin"
GET = "GET /metrics HTTP/1.1\r\nHost: guest\r\n\r\n"


def ask(guest, request=GET, port=9467):
    """Sends `request` from within the guest, and returns the whole response."""
    data = base64.b64encode(request.encode("latin-1")).decode()
    return guest.run(f"echo {data} | base64 -d | nc 127.0.0.1 {port}").out


def samples_in(response):
    """The value of each sample, by its name and labels."""
    head, _, body = response.encode("latin-1").partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200")
    text = (gzip.decompress(body) if b"encoding: gzip" in head else body).decode()
    samples = [line.rsplit(" ", 1) for line in text.split("\n") if line and line[0] != "#"]
    assert len(dict(samples)) == len(samples)
    return {name: float(value) if "." in value else int(value) for name, value in samples}


def metrics(guest, port=9467):
    """The samples of a new reading. Requests that come within a second share one."""
    guest.sh("usleep 1010000")
    return samples_in(ask(guest, port=port))


def of_workloads(samples, metric="events", event=None):
    """The sum of the samples of each workload's name."""
    sums = {}
    for name, value in samples.items():
        found = re.match(rf'pmccount_workload_{metric}_total\{{workload="(.*?)"[,}}]', name)
        if found and (event is None or f'event="{event}"' in name):
            sums[found[1]] = sums.get(found[1], 0) + value
    return sums


class Prometheus:
    """A server on the host's loopback. It scrapes the guest only during `pass_one`."""

    def __init__(self, guest, folder, seconds, **settings):
        self.guest, self.log = guest, folder / "log"
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(120)
        target = f"127.0.0.1:{self.listener.getsockname()[1]}"
        job = {"job_name": "pmccount", "static_configs": [{"targets": [target]}]}
        intervals = dict.fromkeys(["scrape_interval", "evaluation_interval"], f"{seconds}s")
        settings |= {"global": intervals, "scrape_configs": [job]}
        (folder / "config").write_text(json.dumps(settings))
        options = [f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/data"]
        options += ["--web.listen-address=127.0.0.1:0"]
        command = [PROMETHEUS / "prometheus", *options]
        self.server = subprocess.Popen(command, stderr=self.log.open("w"))

    def close(self):
        self.server.kill()
        self.server.wait()
        self.listener.close()

    def pass_one(self):
        """Passes one request to the guest, and returns the response."""
        connection, _ = self.listener.accept()
        with connection, connection.makefile("rb") as lines:
            request = b"".join(iter(lines.readline, b"\r\n")) + b"\r\n"
            response = ask(self.guest, request.decode())
            # Prometheus may have given up on this scrape.
            with contextlib.suppress(ConnectionError):
                connection.sendall(response.encode("latin-1"))
        return response

    def call(self, path, **parameters):
        (address,) = re.findall(r'"Listening on".* address=(\S+)', self.log.read_text())
        url = f"http://{address}/api/v1/{path}?{urlencode(parameters)}"
        return json.load(build_opener(ProxyHandler({})).open(url))["data"]

    def query(self, expression, label="workload"):
        """The value of each series in the result, by its `label`."""
        rows = self.call("query", query=expression)["result"]
        return {row["metric"].get(label): float(row["value"][1]) for row in rows}

    def scrape_until(self, expression, label="workload"):
        """Lets Prometheus scrape until `expression` has a result, and returns that."""
        for _ in range(100):
            self.pass_one()
            if result := self.query(expression, label):
                return result
        raise AssertionError(f"no result for {expression}")
