"""Namespaces that end with their processes. Without root they need user namespaces."""

import contextlib
import os
from dataclasses import dataclass

import pytest

IS_ROOT = os.getuid() == 0
UNSHARE = ["unshare"] if IS_ROOT else ["unshare", "--map-root-user"]
TIMEOUT = 30


def require(build, kind):
    outcome = build.command(*UNSHARE, f"--{kind}", "true").run(TIMEOUT)
    if outcome.status != 0:
        pytest.skip(f"this user may not make a {kind} namespace: {outcome.stderr.strip()}")


def hiding(build, *folders):
    """A wrapper for commands that are to find these folders empty."""
    require(build, "mount")
    script = (
        'cd /; while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"'
    )
    return [*UNSHARE, "--mount", "sh", "-ec", script, "sh", *folders, "--"]


@dataclass
class Host:
    """A network namespace."""

    pid: int
    address: str

    @property
    def wrapper(self):
        user = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        return ["nsenter", f"--target={self.pid}", "--net", *user]


@contextlib.contextmanager
def _host(build, unshare, address):
    with build.command(*unshare, "--net", "sh", "-c", "echo $$; exec cat").start() as holder:
        yield Host(holder.answer(TIMEOUT), address)


@contextlib.contextmanager
def two_hosts(build):
    """Joined by a virtual cable and nothing else: not even their loopback devices are up."""
    require(build, "net")

    def ip(host, line):
        build.command(*host.wrapper, "ip", *line.split()).run(TIMEOUT).check()

    with (
        _host(build, UNSHARE, "192.0.2.1") as one,
        _host(build, [*one.wrapper, "unshare"], "192.0.2.2") as other,
    ):
        ip(one, f"link add cable type veth peer name cable netns {other.pid}")
        for host in one, other:
            ip(host, f"address add {host.address}/24 dev cable")
            ip(host, "link set cable up")
        yield one, other
