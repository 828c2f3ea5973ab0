"""A real one-node Slurm, in network and process namespaces of its own."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin", "/sbin"])

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MailProg=/bin/true
ReturnToService=2
KillWait=30
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=16000
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP GraceTime=60
PartitionName=urgent Nodes=ALL MaxTime=INFINITE State=UP PriorityTier=2
"""

# Slurm's name look-up needs an address besides 127.0.0.1.
START = """\
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --force --key-file=$PWD/munge.key --socket=$PWD/munge.socket --pid-file=$PWD/munge.pid \
    --log-file=$PWD/munge.log --seed-file=$PWD/munge.seed
slurmctld -D -c &
slurmd -D -N localhost &
touch started
wait
"""


def obstacle():
    """Why no test cluster can start here, if none can."""
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=PATH)]:
        return f"needs Slurm: {', '.join(missing)} not installed"
    probe = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"]
    if os.geteuid() != 0 or subprocess.run(probe, capture_output=True).returncode:
        return "needs root and namespaces, to start a Slurm of its own"
    return None


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return result


class Cluster:
    def __init__(self, pid, environment):
        self._enter = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self._environment = environment

    def run(self, *command, cwd=None, check=True):
        words = [*self._enter, *map(str, command)]
        done = subprocess.run(
            words, env=self._environment, cwd=cwd, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def job(self, job):
        line = self.run("scontrol", "--oneliner", "show", "job", job).stdout
        return dict(word.split("=", 1) for word in line.split() if "=" in word)

    def ended(self, job):
        endings = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
        wait_for(lambda: self.job(job)["JobState"] in endings)
        return self.job(job)


@contextmanager
def started(folder):
    """The end of the namespace's first process ends every daemon and job with it."""
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    for name in ("state", "spool"):
        (folder / name).mkdir()
    ours = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
    environment = ours | {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}
    isolate = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", "bash", "-c", START]
    with (folder / "daemons.log").open("w") as log:
        daemons = subprocess.Popen(isolate, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_for(lambda: (folder / "started").exists() or daemons.poll() is not None, 60)
        assert daemons.poll() is None, (folder / "daemons.log").read_text()
        cluster = Cluster(daemons.pid, environment)
        wait_for(lambda: "idle\n" in cluster.run("sinfo", "-ho", "%t", check=False).stdout, 60)
        yield cluster
    finally:
        daemons.kill()
        daemons.wait()
