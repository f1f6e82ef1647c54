"""The interposer is a guest in other people's processes, most of which never use CUDA."""

import re

import pytest

TIMEOUT = 60


@pytest.fixture
def interposer(build):
    return build.root / "lib/gpurun/libcuda.so.1"


def test_needs_only_glibc(build, interposer):
    dynamic = build.command("objdump", "-p", interposer).run(TIMEOUT).check().stdout
    needed = set(re.findall(r"NEEDED\s+(lib\w+|ld-linux)", dynamic))
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "librt", "ld-linux"}
    assert re.search(r"SONAME\s+libcuda\.so\.1$", dynamic, re.MULTILINE)
    assert "GLIBC_PRIVATE" not in dynamic


def test_exports_only_the_driver_api(build, interposer):
    nm = build.command("nm", "--dynamic", "--defined-only", "--just-symbols", interposer)
    symbols = nm.run(TIMEOUT).check().stdout.split()
    assert {"cuInit", "cuGetProcAddress_v2", "cuMemAlloc_v2"} <= set(symbols)
    assert [symbol for symbol in symbols if not re.match(r"cu[A-Z]", symbol)] == []


@pytest.mark.parametrize(
    "script",
    [
        "ls /usr | sort -r; (exit 3); echo $?",
        "ls /proc/self/fd",
        "grep -E '^(Threads|SigBlk|SigCgt)' /proc/self/status",
    ],
)
def test_other_programs_are_unaffected(build, server, script):
    plain = build.command("sh", "-c", script).run(TIMEOUT).check()
    under_gpurun = server.gpurun("sh", "-c", script).run(TIMEOUT).check()
    assert (under_gpurun.stdout, under_gpurun.stderr) == (plain.stdout, plain.stderr)


def test_is_loaded_but_starts_no_worker(server, interposer):
    script = f"grep -c {interposer} /proc/$$/maps; exec cat"
    with server.gpurun("sh", "-c", script).start() as shell:
        assert shell.answer(TIMEOUT) > 0
        (lease,) = server.listing("leases")
        assert lease["processes"] == 0
