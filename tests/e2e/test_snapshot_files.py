"""The file of a snapshot: how it is written, and what damage to it leads to."""

import json
import random
import resource
import shutil
import signal
import subprocess

import pytest

from .harness.lab import Lab, pyext
from .harness.matrix import ROOT
from .harness.snapshots import members, packed

SOURCE = "def rest(rows): native.stop_here(truth())\nrest([{'id': 7}])"


@pytest.fixture(scope="module")
def saved(tmp_path_factory, native_library):
    lab = Lab(tmp_path_factory.mktemp("saved"), native_library)
    pyext("core", lab.kernel_core(lab.write("3.13", SOURCE)), "--save", lab.folder / "saved.pyext")
    return lab.folder / "saved.pyext"


def refusal(tmp_path, content):
    (tmp_path / "bad").write_bytes(content)
    result = pyext("core", tmp_path / "bad", status=1)
    assert result.stdout == ""
    return result.stderr


def with_manifest(saved, change):
    contents = members(saved)
    manifest = json.loads(contents["snapshot.json"])
    change(manifest)
    return packed({**contents, "snapshot.json": json.dumps(manifest).encode()})


def test_members_are_as_the_manual_says(saved):
    contents = members(saved)
    assert list(contents) == ["snapshot.json", "report.json", "data.bin"]
    manifest = json.loads(contents["snapshot.json"])
    assert manifest["pyext_snapshot"] == json.loads(contents["report.json"])["format"] == 1
    (process,) = manifest["processes"]
    libraries = [each["library"] for each in process["modules"] if "library" in each]
    page = (ROOT / "docs/snapshot-format.md").read_text()
    for part in manifest, process, process["threads"][0], process["modules"][0], libraries[0]:
        assert [key for key in part if f"`{key}`" not in page] == []


def test_copies_that_users_make(saved, tmp_path):
    expected = pyext("core", saved, "--locals").stdout
    (tmp_path / "again").write_bytes(with_manifest(saved, lambda each: each.update(later_key=1)))
    shutil.copy(saved, tmp_path / "copy")
    for command in ("zstd -qd copy -o plain.tar", "gzip -k copy", "tar cf one.tar copy"):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    for name in ("again", "plain.tar", "copy.gz", "one.tar"):
        assert pyext("core", tmp_path / name, "--locals").stdout == expected
        assert pyext("merge", tmp_path / name).stderr == ""
    shutil.copy(saved, tmp_path / "other")
    subprocess.run(["tar", "cf", "two.tar", "copy", "other"], cwd=tmp_path, check=True)
    assert "several snapshots" in pyext("core", tmp_path / "two.tar", status=1).stderr


def unpacked_by_zstd(content):
    result = subprocess.run(["zstd", "-dc"], input=content, capture_output=True, check=False)
    return result.returncode, result.stdout


def test_cut_and_flipped(saved, tmp_path):
    whole, chance = saved.read_bytes(), random.Random(1)
    for size in (20, 2000, len(whole) // 2, len(whole) - 1):
        assert "cut short" in refusal(tmp_path, whole[:size])
    for _ in range(20):
        flipped = bytearray(whole)
        flipped[chance.randrange(16, len(whole))] ^= 1 << chance.randrange(8)
        # zstd's format has a few bits that mean nothing.
        if unpacked_by_zstd(flipped) != unpacked_by_zstd(whole):
            assert "damaged" in refusal(tmp_path, flipped)


def test_later_format(saved, tmp_path):
    later = with_manifest(saved, lambda m: m.update(pyext_snapshot=2, written_by="pyext 9.0"))
    assert "has format 2" in refusal(tmp_path, later)
    assert "Install pyext 9.0 or later" in refusal(tmp_path, later)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("memory", [[4096, 0, 1 << 40]], "bytes that data.bin lacks"),
        ("memory", [[4096 * n, 0, 4096] for n in range(50_000)], "bytes that data.bin lacks"),
        ("memory", [[1]], '"memory" cannot be'),
        ("architecture", 7, '"architecture" cannot be'),
        ("threads", None, '"threads" is missing'),
        ("pid", "\x1b[2J", '"pid" cannot be'),
    ],
    ids=["beyond", "multiplied", "short", "architecture", "threads", "escape"],
)
def test_hostile_manifest(saved, tmp_path, key, value, words):
    text = refusal(tmp_path, with_manifest(saved, lambda m: m["processes"][0].update({key: value})))
    assert words in text
    assert "\x1b" not in text


def test_what_a_later_release_may_add(saved, tmp_path):
    (tmp_path / "more").write_bytes(packed({**members(saved), "x/report.json": b"{}", "new": b"1"}))
    assert pyext("core", tmp_path / "more").stdout == pyext("core", saved).stdout
    vax = with_manifest(saved, lambda m: m["processes"][0].update(architecture="vax"))
    (tmp_path / "vax").write_bytes(vax)
    assert pyext("core", tmp_path / "vax").stdout == pyext("core", saved).stdout
    assert "architecture" in pyext("core", tmp_path / "vax", "-x", "py-locals", status=1).stderr


def test_is_not_saved_over_itself(saved):
    before = saved.read_bytes()
    assert "another name" in pyext("core", saved, "--save", saved, "--no-values", status=1).stderr
    assert saved.read_bytes() == before


def test_missing_member(saved, tmp_path):
    contents = members(saved)
    del contents["data.bin"]
    assert "it lacks data.bin" in refusal(tmp_path, packed(contents))


def test_opens_no_file_that_it_names(saved, tmp_path):
    """The program's source is still there, but only what was saved of it counts."""
    forgetful = with_manifest(saved, lambda m: m["processes"][0].update(answers=[]))
    (tmp_path / "forgetful").write_bytes(forgetful)
    assert "native.stop_here(truth())" in pyext("core", saved, "-x", "py-list").stdout
    text = pyext("core", tmp_path / "forgetful", "-x", "py-list", status=1).stderr
    assert "cannot be read" in text
    assert "The snapshot lacks" in text


def test_written_whole_or_not_at_all(lab):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    folder = lab.folder / "out"
    folder.mkdir()
    path, notes = folder / "saved", folder / "notes.txt"
    notes.write_text("mine")
    with lab.running(lab.write("3.13", SOURCE)) as child:
        pyext("dump", child.pid, "--save", path, umask=0)
        assert path.stat().st_mode & 0o777 == 0o600
        before = path.read_bytes()
        result = pyext("dump", child.pid, "--save", path, status=1, preexec_fn=limit_files)
        assert "File too large" in result.stderr
        assert "rest" in result.stdout
        assert "is no snapshot" in pyext("dump", child.pid, "--save", notes, status=1).stderr
        lost = pyext("dump", child.pid, "--save", folder / "no/such", status=1)
        assert (lost.stdout, "No such file" in lost.stderr) == ("", True)
        assert sorted(folder.iterdir()) == [notes, path]
        assert (path.read_bytes(), notes.read_text()) == (before, "mine")
        for _ in range(2):
            pyext("dump", child.pid, "--save", folder)
    assert len(list(folder.glob(f"*-{child.pid}-*.pyext"))) == 2


def test_bad_options(lab):
    assert "--save" in pyext("dump", 1, "--no-values", status=2).stderr
    assert (
        "such as 200M" in pyext("dump", 1, "--save", "f", "--save-up-to", "lots", status=2).stderr
    )
    assert "dash" in pyext("dump", 1, "--save", "--no-values", status=2).stderr
    assert f"{lab.folder}/*" in pyext("merge", lab.folder, status=1).stderr
    (lab.folder / "file").touch()
    result = pyext("run", "--save", lab.folder / "file", "--", "echo", "ran", status=1)
    assert (result.stdout, "is no folder" in result.stderr) == ("", True)
