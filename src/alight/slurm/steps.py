"""Join a job that is already running."""

from msgspec import Struct

from alight.errors import AlightError
from alight.slurm.command import call


class Seat(Struct, frozen=True):
    job: str
    """The id that srun knows: an element of an array has one of its own."""
    node: str
    """The job's first."""


def seat_in(job_id: str) -> Seat:
    options = ["--noheader", "--all", "--states=running", f"--jobs={job_id}", "--format=%A %B"]
    fields = call(["squeue", *options]).split()
    if len(fields) < 2:
        raise AlightError(f"Job {job_id} is not running.")
    return Seat(*fields[:2])


def joining(seat: Seat, cpus: int, *, terminal: bool) -> list[str]:
    """The srun that starts one task on that node, sharing all that the job has there.

    Under this step name, Lightning starts its own processes instead of waiting for srun's.
    """
    return [
        *("srun", f"--jobid={seat.job}", "--overlap", "--job-name=interactive", "--quiet"),
        *(f"--nodelist={seat.node}", "--nodes=1", "--ntasks=1", f"--cpus-per-task={cpus}"),
        *("--mpi=none", "--export=ALL", "--pty" if terminal else "--unbuffered"),
    ]
