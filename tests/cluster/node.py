"""A guest that is a Kubernetes node: the kubelet on Debian's containerd, with systemd's cgroups and AppArmor."""

import contextlib
import json

from control_plane import PATIENCE, eventually, programs
from guest import X86_QEMU, systemd_guest

NAME = "node-1"
# QEMU hands connections to this address to the control plane, and lets no other packet out.
API_ADDRESS = "10.0.2.100:6443"
MODULES = ("virtio_net", "net_failover", "failover", "veth")

CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "enableServer": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "resolvConf": "",
}


@contextlib.contextmanager
def start_node(directory, plane, images):
    """`images` is a directory of archives, for containerd to import."""
    files = {
        "etc/containerd/config.toml": CONTAINERD,
        "etc/cni/net.d/pods.conflist": json.dumps(NETWORK),
        "etc/kubelet.json": json.dumps(KUBELET),
        "etc/kubeconfig": plane.kubeconfig(API_ADDRESS),
        "etc/apparmor/parser.conf": "",
        "etc/hostname": NAME,
        "etc/hosts": f"127.0.0.1 localhost {NAME}\n",
        "etc/resolv.conf": "",
    }
    relay = f"guestfwd=tcp:{API_ADDRESS}-cmd:nc -N 127.0.0.1 {plane.port}"
    qemu = (*X86_QEMU, "-netdev", f"user,id=net,restrict=on,{relay}", "-device", "virtio-net-pci,netdev=net")
    shares = {"kubernetes": programs(), "images": images}
    with systemd_guest(directory, files, qemu=qemu, shares=shares, modules=MODULES, memory_mib=3072) as guest:
        guest.run("modprobe -a virtio_net veth && busybox ip address add 10.0.2.15/24 dev eth0")
        guest.run("busybox ip link set eth0 up && systemctl start containerd")
        for archive in images.iterdir():
            guest.run(f"ctr --namespace k8s.io images import /images/{archive.name}")
        options = "--config=/etc/kubelet.json --kubeconfig=/etc/kubeconfig --node-ip=10.0.2.15"
        guest.run(f"systemd-run --unit=kubelet /kubernetes/kubelet {options}")
        eventually(lambda: plane.get("nodes")["items"], "the node")
        plane.kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE}s", f"node/{NAME}")
        yield guest
