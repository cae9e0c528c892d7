"""The image and the manifests, in order, on a real control plane and a node with a real kubelet."""

import base64
import copy
import json
import re
from pathlib import Path

import pytest
import yaml
from control_plane import PATIENCE, ControlPlane, eventually
from image import build_image, build_pause_image
from node import start_node
from rig import ROOT, SOURCE_DIR
from rig.stage import program

MANIFESTS = SOURCE_DIR / "etc/kubernetes"
*LENDING, EXAMPLE = yaml.safe_load_all((MANIFESTS / "example.yaml").read_text())
EXAMPLES = EXAMPLE["metadata"]["namespace"]
IMAGE = EXAMPLE["spec"]["containers"][0]["image"]


@pytest.fixture(scope="module")
def plane(module_rig):
    plane = ControlPlane(module_rig, module_rig.directory(ROOT))
    plane.kubectl("apply", "--kustomize", MANIFESTS)
    return plane


@pytest.fixture(scope="module")
def node(module_rig, plane):
    images = module_rig.directory(ROOT)
    build_image(IMAGE, images / "cpcd.tar")
    build_pause_image("pause:1", images / "pause.tar")
    with start_node(module_rig.directory(ROOT), plane, images) as guest:
        roll_out(plane)
        workload = {"workload": base64.b64encode(Path(program("workload")).read_bytes()).decode()}
        metadata = {"name": "workload", "namespace": EXAMPLES}
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": workload}
        for manifest in *LENDING, config_map:
            plane.apply(manifest)
        yield guest


def roll_out(plane):
    plane.kubectl("rollout", "status", "--namespace=cpcd", f"--timeout={PATIENCE}s", "daemonset/cpcd")


def our_pod(plane):
    (pod,) = plane.get("--namespace=cpcd", "pods")["items"]
    return pod


def pod_like_the_example(name, command, **container):
    """It also has /test/workload."""
    pod = copy.deepcopy(EXAMPLE)
    pod["metadata"]["name"] = name
    pod["spec"]["terminationGracePeriodSeconds"] = 1
    pod["spec"]["volumes"].append({"name": "test", "configMap": {"name": "workload", "defaultMode": 0o755}})
    pod["spec"]["containers"][0]["volumeMounts"].append({"name": "test", "mountPath": "/test"})
    pod["spec"]["containers"][0].update(command=command, **container)
    return pod


def start(plane, pod):
    plane.apply(pod)

    def has_started():
        started = plane.get(f"--namespace={EXAMPLES}", "pod", pod["metadata"]["name"])
        return started["status"]["phase"] != "Pending" and started

    return eventually(has_started, "the pod")


def log_of(node, pod):
    return node.run(f"cut -d ' ' -f 4- /var/log/pods/*_{pod['metadata']['uid']}/*/0.log")


def output_of(plane, node, pod):
    def has_ended():
        current = start(plane, pod)
        return current["status"]["phase"] != "Running" and current

    ended = eventually(has_ended, "the pod's end")
    output = log_of(node, ended)
    assert ended["status"]["phase"] == "Succeeded", output
    return output


def scrape(plane, node):
    address = our_pod(plane)["status"]["podIP"]
    return node.run(f"busybox wget -qO- http://{address}:19109/metrics | grep -E '^cpcd_(info|cgroup_(info|events))'")


def faults_of_pod(page, pod):
    """Or None, while it has no series."""
    names = re.findall(rf'cpcd_cgroup_info{{(cgroup="[^"]*").*pod_uid="{pod["metadata"]["uid"]}"', page)
    assert len(names) <= 1
    count = names and re.search(rf'_events_total{{{re.escape(names[0])},event="page-faults".* (\d+)', page)
    return int(count[1]) if count else None


def check_the_scrape_has_the_work_of(plane, node, pod):
    """The pod runs `workload serve`, which says when it has done each line."""

    def faults_after(steps):
        n_lines = len(log_of(node, pod).splitlines())
        container = pod["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
        node.run(f"echo {steps} >/proc/$(cat $(find /sys/fs/cgroup -name '*{container}.scope')/cgroup.procs)/fd/0")
        eventually(lambda: len(log_of(node, pod).splitlines()) > n_lines, "the workload")
        node.run("sleep 1.5")  # A sample serves for a second.
        return eventually(lambda: faults_of_pod(scrape(plane, node), pod), "the pod's series")

    eventually(lambda: log_of(node, pod) and faults_of_pod(scrape(plane, node), pod) is not None, "the pod's series")
    before = faults_after("pages 1000")
    difference = faults_after("pages 50000") - before
    print(f"50000 pages read as {difference} faults")
    assert difference == pytest.approx(50000, abs=10)
    assert 'cgroup_method="bpf"' in scrape(plane, node)


def start_server(plane, name, **container):
    return start(plane, pod_like_the_example(name, ["/test/workload", "serve"], stdin=True, **container))


def test_the_server_takes_the_manifests_and_would_not_with_a_mistake(plane):
    def is_taken(text):
        return plane.attempt("apply", "--dry-run=server", "-f-", input=text).returncode == 0

    rendered = plane.kubectl("kustomize", MANIFESTS)
    assert is_taken(rendered) and not is_taken(rendered.replace("hostPID:", "hostPid:"))


def test_the_pod_monitor_finds_the_exporters_port(plane):
    """The Prometheus Operator is not here to judge its fields."""
    monitor = yaml.safe_load((MANIFESTS / "podmonitor.yaml").read_text())
    template = plane.get(f"--namespace={monitor['metadata']['namespace']}", "daemonset/cpcd")["spec"]["template"]
    labels, (endpoint,) = template["metadata"]["labels"], monitor["spec"]["podMetricsEndpoints"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert labels[monitor["spec"]["jobLabel"]] == "cpcd"
    _daemon, exporter = template["spec"]["containers"]
    assert endpoint["port"] in [port["name"] for port in exporter["ports"]]


def test_both_containers_are_confined(node):
    for name in "cpcd", "cpcd-exporter":
        process = f"/proc/{node.run(f'busybox pidof {name}').strip()}"
        assert node.run(f"readlink {process}/ns/cgroup") != node.run("readlink /proc/1/ns/cgroup")
        assert node.run(f"grep -E '^(NoNewPrivs|Seccomp):' {process}/status | cut -f 2").split() == ["1", "2"]
    assert int(node.run(f"grep ^CapBnd {process}/status | cut -f 2"), 16) == 0
    assert "(enforce)" in node.run(f"cat {process}/attr/current")


@pytest.mark.parametrize(
    "qos, resources",
    [
        ("besteffort", {}),
        ("burstable", {"requests": {"cpu": "10m"}}),
        ("guaranteed", {"limits": {"cpu": "500m", "memory": "512Mi"}}),
    ],
)
def test_a_scrape_has_another_pods_counts(plane, node, qos, resources):
    pod = start_server(plane, qos, resources=resources)
    check_the_scrape_has_the_work_of(plane, node, pod)
    (info,) = [line for line in scrape(plane, node).splitlines() if f'pod_uid="{pod["metadata"]["uid"]}"' in line]
    assert f'qos="{qos}"' in info and 'kind="pod"' in info
    plane.kubectl("delete", f"--namespace={EXAMPLES}", "pod", qos)


def test_the_example_counts_itself(plane, node):
    assert re.search(r"\d +page-faults:u", output_of(plane, node, EXAMPLE))


def test_a_restricted_pod_gets_true_counts_of_itself_and_no_more(plane, node):
    script = """
        ! /test/workload try-perf 1 2 || exit 1
        cpcctl stat -a -e page-faults -- true; test $? = 125 || exit 1
        python3 -c 'import cpcd' && test -e /usr/lib/*/cpcd/libcpcd-preload.so || exit 1
        for n in 1000 21000; do cpcctl stat --json -e page-faults -- /test/workload pages $n; done
    """
    output = output_of(plane, node, pod_like_the_example("exact", ["sh", "-c", script]))
    small, large = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert small["state"] == large["state"] == "exact"
    assert large["count"] - small["count"] == pytest.approx(20000, abs=10)


def test_no_liveness_probe_has_had_a_bad_answer(plane, node):
    """On a busy machine, one may have had none."""
    failures = [event["message"] for event in plane.get("--namespace=cpcd", "events")["items"]]
    failures = [message for message in failures if message.startswith("Liveness")]
    assert [message for message in failures if not re.search("timed out|deadline|Timeout|refused", message)] == []


def test_a_node_that_is_less_paranoid_needs_no_sys_admin(plane, node):
    """This is also a rollout, across which a client's mount must go on working."""
    waiting = "until test -e /run/cpcd/go; do sleep 1; done; cpcctl stat -e page-faults -- true"
    client, server = pod_like_the_example("patient", ["sh", "-c", waiting]), start_server(plane, "server")
    start(plane, client)
    node.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    added = our_pod(plane)["spec"]["containers"][0]["securityContext"]["capabilities"]["add"]
    added = sorted({*added, "PERFMON", "BPF"} - {"SYS_ADMIN"})
    path = "/spec/template/spec/containers/0/securityContext/capabilities/add"
    patch = {"op": "replace", "path": path, "value": added}
    plane.kubectl("patch", "--namespace=cpcd", "daemonset/cpcd", "--type=json", "--patch", json.dumps([patch]))
    roll_out(plane)
    assert our_pod(plane)["spec"]["containers"][0]["securityContext"]["capabilities"]["add"] == added
    check_the_scrape_has_the_work_of(plane, node, server)
    node.run("touch /run/cpcd/go")
    assert "page-faults" in output_of(plane, node, client)
