"""Unpacking a core takes bounded time and space, and only unpacking pays for libarchive."""

import os
import resource
import subprocess

import pytest

from .harness.lab import Lab, pyext
from .harness.matrix import PYEXT


@pytest.fixture(scope="module")
def core(tmp_path_factory, native_library):
    lab = Lab(tmp_path_factory.mktemp("packed"), native_library)
    return lab.kernel_core(lab.write("3.13", "native.stop_here(b'')"))


def zstd(content):
    return subprocess.check_output(["zstd", "-1"], input=content)


def writing_at_most(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture(scope="module")
def endless_text():
    """A terabyte, which no test could wait for."""
    return zstd(b"a log line\n" * 10_000_000) * 10_000


@pytest.mark.parametrize(
    "command", ["bzip2 -1 -c", "tar --sparse -cz", "tar -c", "gzip -1 -c --name"]
)
def test_other_packings(core, command, tmp_path):
    packed = tmp_path / "packed"
    packed.write_bytes(subprocess.check_output([*command.split(), core.name], cwd=core.parent))
    assert pyext("core", packed).stdout == pyext("core", core).stdout


def test_what_is_no_core_is_refused_before_anything_is_written(endless_text, tmp_path):
    (tmp_path / "log.zst").write_bytes(endless_text)
    result = pyext("core", tmp_path / "log.zst", status=1, preexec_fn=writing_at_most(0))
    assert "is packed with zstd, and what it holds is not a core file" in result.stderr
    subprocess.run(["tar", "-cf", "logs.tar", "log.zst"], cwd=tmp_path, check=True)
    result = pyext("core", tmp_path / "logs.tar", status=1, preexec_fn=writing_at_most(0))
    assert "first file, log.zst, is not a core file" in result.stderr


def test_unpacking_ends_where_the_core_does(core, endless_text, tmp_path):
    (tmp_path / "packed").write_bytes(zstd(core.read_bytes()) + endless_text)
    limit = writing_at_most(core.stat().st_size + (4 << 20))
    assert pyext("core", tmp_path / "packed", preexec_fn=limit).stdout == pyext("core", core).stdout


def test_limit(core, tmp_path):
    packed = tmp_path / "packed"
    packed.write_bytes(zstd(core.read_bytes()))

    def with_limit(limit, status):
        return pyext("core", packed, env={"PYEXT_UNPACK_LIMIT": limit}, status=status)

    message = with_limit("1M", 1).stderr
    assert f"limit of 1M: its header gives {core.stat().st_size:,} bytes. Set PYEXT_" in message
    assert "stop_here" in with_limit("1G", 0).stdout
    assert "Give a size such as" in with_limit("much", 1).stderr


def test_disk_is_not_filled(core, tmp_path, host_of_its_own):
    (tmp_path / "packed").write_bytes(zstd(core.read_bytes()))
    (tmp_path / "small").mkdir()
    command = f"mount -t tmpfs -o size=1m none small && TMPDIR=small {PYEXT} core packed"
    result = subprocess.run(
        [*host_of_its_own, "sh", "-c", command], cwd=tmp_path, capture_output=True, check=False
    )
    assert b"that would fill the disk. Set TMPDIR" in result.stderr


def test_libarchive_is_loaded_only_to_unpack(core, tmp_path):
    (tmp_path / "packed").write_bytes(zstd(core.read_bytes()))
    env = {**os.environ, "LD_DEBUG": "files"}
    assert "libarchive" not in pyext("core", core, env=env).stderr
    assert "libarchive" in pyext("core", tmp_path / "packed", env=env).stderr
