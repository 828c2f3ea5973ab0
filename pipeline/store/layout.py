"""Format version 2 of `chain.h5`, as docs/run-folder.md describes it."""

from typing import NamedTuple

import numpy as np

from ..inference.interfaces import Field

FORMAT_VERSION = 2

# One row a step. Stock emcee reads the group `mcmc`.
FIELDS: dict[Field, str] = {
    "values": "mcmc/chain",
    "log_prob": "mcmc/log_prob",
    "log_likelihood": "resume/log_likelihood",
    "position": "resume/position",
    "accepted": "resume/accepted",
}
CHECKSUMS = "resume/crc32"  # of a step's five rows, in the order above
ACCEPTED = "mcmc/accepted"  # emcee's total for each walker

# A record is an .npz archive within PAYLOADS, and a row of INDEX says where.
INDEX = "resume/records"
PAYLOADS = "resume/payloads"
INDEX_ROW = np.dtype([("name", "S48"), ("step", "<i8"), ("start", "<i8"), ("stop", "<i8")])
CACHE = "cache/"  # begins the names of the records that the sampler can learn again

# Steps and records exist once this one row counts them.
COMMIT = "resume/commit"
COMMIT_ROW = np.dtype(
    [
        ("steps", "<i8"),
        ("records", "<i8"),
        ("likelihood_calls", "<i8"),
        ("cpu_seconds", "<f8"),
        ("seconds_left", "<f8"),
        ("stage", "S24"),
    ]
)

FIRST_STEP = "first_step"  # an attribute that only a cut's tail has

REPORTING = "report"  # the stage of a fit that has done its sampling


class Effort(NamedTuple):
    """What a run has cost over all its processes and restarts, and what it is doing."""

    likelihood_calls: int = 0
    cpu_seconds: float = 0.0
    seconds_left: float = np.nan
    stage: str = ""
