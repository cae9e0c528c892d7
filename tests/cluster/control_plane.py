"""A Kubernetes control plane on the build machine's loopback."""

import json
import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

import pytest
from rig import ROOT

CONTROLLERS = "daemonset garbage-collector namespace serviceaccount persistentvolume-binder".split()
# Seconds, for a node that is emulated.
PATIENCE = 600


def programs():
    """The directory of etcd, kubectl, kubelet and the servers."""
    directory = os.environ.get("CPCD_TEST_KUBERNETES")
    if not directory:
        pytest.skip("CPCD_TEST_KUBERNETES is not set; tests/cluster/run sets it where micromamba is installed")
    return Path(directory)


def free_ports(n):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(n)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(1)
    return value


class ControlPlane:
    """It never connects to a node, so `kubectl logs` and `exec` are not for these tests."""

    def __init__(self, rig, directory):
        self._rig, self._directory, self._token, self._programs = rig, directory, secrets.token_hex(), programs()
        self.port, store_port, peer_port = free_ports(3)
        store, peer = f"http://127.0.0.1:{store_port}", f"http://127.0.0.1:{peer_port}"
        (directory / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        (directory / "kubeconfig").write_text(self.kubeconfig(f"127.0.0.1:{self.port}"))
        rig.run("openssl", "genrsa", "-out", directory / "key", "2048", user=ROOT, check=True)
        self._start(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={store} --secure-port={self.port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens --authorization-mode=RBAC",
            "--service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=cpcd",
            "--service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=TaintNodesByCondition",
        )
        eventually(lambda: self.attempt("get", "--raw=/readyz").returncode == 0, "kube-apiserver")
        client = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false"
        controllers = ",".join(f"{name}-controller" for name in CONTROLLERS)
        self._start("kube-controller-manager", client, f"--controllers={controllers}")
        self._start("kube-scheduler", client)

    def _start(self, name, *options):
        with open(self._directory / f"{name}.log", "w") as log:
            argv = [self._programs / name, *" ".join(options).split()]
            self._rig.spawn(*argv, user=ROOT, cwd=self._directory, stdout=log, stderr=subprocess.STDOUT)

    def kubeconfig(self, address):
        cluster = {"server": f"https://{address}", "insecure-skip-tls-verify": True}
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "a", "cluster": cluster}],
                "users": [{"name": "a", "user": {"token": self._token}}],
                "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "current-context": "a",
            }
        )

    def attempt(self, *arguments, input=None):
        options = ["--kubeconfig=kubeconfig", "--cache-dir=cache", "--warnings-as-errors"]
        argv = [self._programs / "kubectl", *options, *arguments]
        return self._rig.run(*argv, user=ROOT, cwd=self._directory, input=input, timeout=PATIENCE)

    def kubectl(self, *arguments, input=None):
        result = self.attempt(*arguments, input=input)
        assert result.returncode == 0, f"kubectl {arguments} failed:\n{result.stdout}{result.stderr}"
        return result.stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def apply(self, manifest):
        """A new namespace takes a moment to get its service account, without which a pod is refused."""
        text = json.dumps(manifest)
        eventually(lambda: "serviceaccount" not in self.attempt("apply", "-f-", input=text).stderr, "an account")
        self.kubectl("apply", "-f-", input=text)
