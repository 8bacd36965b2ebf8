"""A refusal by Slurm, in its own words and with what to try."""

import re

from ...shared.refusal import Refusal

UNANSWERED = re.compile(
    r"Unable to contact|timed out|gave no answer|Zero Bytes|Connection refused|temporarily"
)
_HINTS = (
    (UNANSWERED.pattern, "its controller is down or busy: try again later"),
    ("account", "name one with --sbatch-args '--account=NAME'; `sacctmgr show assoc user=$USER` lists yours"),
    ("[Ii]nvalid partition|No partition", "`pitboard hosts` lists the partitions for --partition"),
    (
        "[Tt]ime limit|WallDuration|--time",
        "give a --time within the partition's limit, as in `pitboard hosts`",
    ),
    ("QOS|qos|policy", "ask for less, wait for some of your jobs to end, or name another --qos"),
    ("[Mm]emory", "ask for less with --sbatch-args '--mem=SIZE'"),
    (
        "gres|GRES|node configuration|[Nn]ode count",
        "ask for fewer --gpus or --nodes, or name another --partition",
    ),
    ("unrecognized option|invalid option|requires an arg|Invalid directive", "check it against `man sbatch`"),
    ("ermission denied|Access", "ask the cluster's administrators"),
)


def refused(said: str) -> Refusal:
    hint = next((each for pattern, each in _HINTS if re.search(pattern, said)), None)
    return Refusal("Slurm says: " + said, hint or "see the cluster's own documentation")
