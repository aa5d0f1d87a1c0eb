"""What outsiders rely on. A plugin needs only the names here; the submodules define the stored records."""

from ledgerd_contracts.codes import Cause, Mode, Outcome
from ledgerd_contracts.evidence import Evidence, Failure
from ledgerd_contracts.graders import Case, Grade, Grader, GraderClass
from ledgerd_contracts.hooks import hookimpl
from ledgerd_contracts.hosts import Attempt, Host, HostClass, Setup
from ledgerd_contracts.models import Answer, Api, ModelRequest, Stop, ToolCall
from ledgerd_contracts.options import Options, SetupError
from ledgerd_contracts.prices import Usage

__all__ = [
    "Answer",
    "Api",
    "Attempt",
    "Case",
    "Cause",
    "Evidence",
    "Failure",
    "Grade",
    "Grader",
    "GraderClass",
    "Host",
    "HostClass",
    "Mode",
    "ModelRequest",
    "Options",
    "Outcome",
    "Setup",
    "SetupError",
    "Stop",
    "ToolCall",
    "Usage",
    "hookimpl",
]
