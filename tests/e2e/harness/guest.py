"""Runs tests of tests/guest under another kernel, in qemu. The guest has no network.

It sees the host's files read-only under /run/host, and can write only to /run/out.
"""

import lzma
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tools.dev.shell import JOBS, ROOT
from tools.dev.system import install_with_apt

from . import privileges

LONGEST_RUN = 3600
MODULES = ("netfs", "9pnet", "9pnet_virtio", "9p")
MACHINES = {
    "x86_64": ["-cpu", "max"],  # KVM would be faster, but can hang within another virtual machine.
    # qemu's own algorithm signs return addresses many times faster than Arm's.
    "aarch64": ["-M", "virt", "-cpu", "max,pauth-impdef=on"],
}
INIT = """#!/busybox sh
export PATH=/bin
/busybox mkdir /bin /new && /busybox --install -s /bin
for module in {modules}; do insmod /$module.ko; done
share() {{ mkdir -p $2; mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,$3 $1 $2; }}
share root /new ro,cache=loose
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm && mount -t devpts pts /new/dev/pts && mount -t tmpfs shm /new/dev/shm
mount -t tmpfs -o size=80% run /new/run
share host /new/run/host ro,cache=loose
share out /new/run/out cache=mmap
mkdir -m 1777 /new/run/tmp
chroot /new /bin/sh /run/out/job.sh > /new/run/out/output.txt 2>&1
echo $? > /new/run/out/status
sync
poweroff -f
"""


def seen_from_guest(path):
    return f"/run/host{path}"


def _initramfs(tree, release, folder):
    files = folder / "initramfs"
    files.mkdir()
    shutil.copy(tree / "usr/bin/busybox", files)
    for name in MODULES:
        (packed,) = (tree / "usr/lib/modules" / release).rglob(f"{name}.ko.xz")
        (files / f"{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
    (files / "init").write_text(INIT.format(modules=" ".join(MODULES)))
    (files / "init").chmod(0o755)
    subprocess.run("ls | cpio --quiet -o -H newc > ../initrd", shell=True, cwd=files, check=True)
    return folder / "initrd"


def run_in_guest(folder, machine, kernel, *, root, python, tests, env=None, memory="4G"):
    """Fails unless all the tests pass. Returns the folder that the guest knows as /run/out."""
    with privileges.granted():
        install_with_apt("qemu-system-x86 qemu-system-arm cpio")
    if not shutil.which(f"qemu-system-{machine}"):
        pytest.skip(f"there is no qemu-system-{machine}")
    out = folder / "out"
    out.mkdir()
    env = {"PATH": "/usr/bin:/usr/sbin", "HOME": "/run/tmp", "TMPDIR": "/run/tmp", **(env or {})}
    env.update(CI="1", PYTHONDONTWRITEBYTECODE="1", PYEXT_TEST_TIMEOUT="900")
    command = ["env", *(f"{name}={value}" for name, value in env.items()), python, "-m", "pytest"]
    command += ["--tb=short", *tests, *shlex.split(os.environ.get("PYEXT_GUEST_OPTIONS", ""))]
    (out / "job.sh").write_text(
        f"ulimit -Hc unlimited; cd {shlex.quote(seen_from_guest(ROOT))}\n"
        f"{shlex.join(map(str, command))}\n"
    )
    release = kernel.name.partition("-")[2]
    qemu = [f"qemu-system-{machine}", *MACHINES[machine], "-smp", str(min(JOBS, 4)), "-m", memory]
    qemu += ["-nic", "none", "-nographic", "-no-reboot", "-kernel", kernel]
    qemu += ["-initrd", _initramfs(kernel.parents[1], release, folder)]
    qemu += ["-append", f"console={'ttyS0' if machine == 'x86_64' else 'ttyAMA0'} quiet panic=-1"]
    for tag, path in (("root", root), ("host", Path("/")), ("out", out)):
        access = "" if tag == "out" else ",readonly=on"
        share = f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap{access}"
        qemu += ["-virtfs", share]
    console = subprocess.run(
        qemu, stdin=subprocess.DEVNULL, capture_output=True, timeout=LONGEST_RUN, check=False
    )
    assert (out / "status").exists(), (console.stdout + console.stderr).decode(errors="replace")
    output = (out / "output.txt").read_text(errors="replace")
    print(output)
    assert (out / "status").read_text() == "0\n", "tests failed in the guest"
    return out
