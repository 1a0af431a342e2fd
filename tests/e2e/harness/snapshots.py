"""Takes snapshots apart and puts them together again, with tar and zstd alone."""

import io
import subprocess
import tarfile


def unpacked(path):
    return subprocess.check_output(["zstd", "-dc", path])


def members(path):
    with tarfile.open(fileobj=io.BytesIO(unpacked(path))) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


def packed(contents):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return subprocess.check_output(["zstd", "-c"], input=buffer.getvalue())
