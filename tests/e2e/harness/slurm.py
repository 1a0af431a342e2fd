"""A real Slurm cluster of two nodes, with a network of its own. Each node has its own processes."""

import contextlib
import os
import subprocess

import pytest

from tools.dev import systems

from .debuggers import TIMEOUT
from .lab import eventually
from .matrix import installed

CONFIGURATION = """
ClusterName=test
SlurmctldHost=head(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/head.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/head.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node1 NodeAddr=127.0.0.1 Port=7001 CPUs=4
NodeName=node2 NodeAddr=127.0.0.1 Port=7002 CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""

# Slurm resolves no address on a host that has none but 127.0.0.1.
START = """
hostname head && ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit
$0/slurmctld-wlm -D >/dev/null 2>&1 &
for node in node1 node2; do
    unshare --uts --pid --fork --mount-proc sh -c \\
        "hostname $node; $0/slurmd-wlm -D -N $node -d $1/slurmstepd & wait" >/dev/null 2>&1 &
done
echo started
wait
"""


@contextlib.contextmanager
def cluster(lab):
    """A function that runs a shell's command line on the cluster's head, and returns the result."""
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    tree = installed(systems.SLURM).prefix
    folder, plugins = lab.folder / "slurm", tree / "usr/lib/x86_64-linux-gnu/slurm-wlm"
    for name in ("state", "node1", "node2", "bin"):
        (folder / name).mkdir(parents=True)
    for name in ("srun", "sbatch", "sinfo", "squeue", "scancel"):
        (folder / "bin" / name).symlink_to(tree / "usr/bin" / name)
    (folder / "bin/slurmstepd").symlink_to(tree / "usr/sbin/slurmstepd-wlm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, plugins=plugins))
    env = {
        **lab.env,
        "SLURM_CONF": str(folder / "slurm.conf"),
        "PATH": f"{folder}/bin:{lab.prefix}/bin:{lab.env['PATH']}",
        "LD_LIBRARY_PATH": str(plugins),
    }
    isolate = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    start = [*isolate, "sh", "-c", START, tree / "usr/sbin", folder / "bin"]
    with subprocess.Popen(start, env=env, stdout=subprocess.PIPE, text=True) as head:

        def shell(line):
            enter = ["nsenter", f"--target={head.pid}", "--net", "--uts", "sh", "-c", line]
            options = {"capture_output": True, "text": True, "timeout": 3 * TIMEOUT}
            return subprocess.run(enter, env=env, cwd=lab.folder, check=False, **options)

        try:
            assert head.stdout.readline() == "started\n"
            eventually(lambda: shell("sinfo -h -o '%t %D'").stdout == "idle 2\n")
            yield shell
        finally:
            head.kill()
