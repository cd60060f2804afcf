"""A real kube-apiserver on loopback accepts the manifests, and would admit their pods."""

import json
import socket
import subprocess
import time

import pytest
from machine import CACHE, CHECKOUT

PROGRAMS = CACHE / "kubernetes/bin"
MANIFESTS = CHECKOUT / "deploy/daemonset.yaml"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    subprocess.run([PROGRAMS / "openssl", "genrsa", "-out", folder / "key", "2048"], check=True)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = f"""etcd --data-dir {folder}/etcd --listen-client-urls {clients}
        --advertise-client-urls {clients} --listen-peer-urls {peers}
        --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"""
    # Without --allow-privileged, it refuses a privileged container.
    server = f"""kube-apiserver --etcd-servers {clients} --bind-address 127.0.0.1
        --advertise-address 127.0.0.1 --endpoint-reconciler-type none --secure-port {port}
        --cert-dir {folder} --token-auth-file {folder}/tokens --service-account-issuer test
        --service-account-key-file {folder}/key --service-account-signing-key-file {folder}/key
        --service-cluster-ip-range 10.0.0.0/24 --disable-admission-plugins ServiceAccount"""
    log = (folder / "log").open("w")
    servers = [
        subprocess.Popen(f"{PROGRAMS}/{line}".split(), stderr=log) for line in (etcd, server)
    ]

    def run(*arguments, given=None):
        options = f"--server https://127.0.0.1:{port} --token token --cache-dir {folder}/cache"
        options += f" --certificate-authority {folder}/apiserver.crt --warnings-as-errors"
        command = [PROGRAMS / "kubectl", *options.split(), *arguments]
        return subprocess.run(command, input=given or "", capture_output=True, text=True)

    try:
        while run("get", "--raw", "/readyz").returncode != 0:
            assert all(each.poll() is None for each in servers), (folder / "log").read_text()
            time.sleep(0.5)
        yield run
    finally:
        for each in servers:
            each.kill()
            each.wait()


def test_the_manifests_are_accepted_and_so_is_their_pod(kubectl):
    outcome = kubectl("apply", "--validate=strict", "-f", MANIFESTS)
    assert (outcome.returncode, outcome.stdout.count(" created\n")) == (0, 3), outcome.stderr
    found = kubectl("get", "-n", "pmccount", "daemonset/pmccount", "-o", "json")
    template = json.loads(found.stdout)["spec"]["template"]
    pod = template | {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}}
    outcome = kubectl("create", "-n", "pmccount", "-f", "-", given=json.dumps(pod))
    assert outcome.returncode == 0, outcome.stderr


def test_a_misspelt_setting_would_be_refused(kubectl):
    text = MANIFESTS.read_text().replace("readOnlyRootFilesystem", "readOnlyRoot")
    outcome = kubectl("apply", "--validate=strict", "-f", "-", given=text)
    assert outcome.returncode != 0 and "unknown field" in outcome.stderr
