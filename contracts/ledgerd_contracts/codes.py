"""The stable words that appear in the log and in JSON output."""

from enum import StrEnum


class Mode(StrEnum):
    """What a host does: nothing real, model requests, or run a program."""

    STUB = "stub"
    MODEL = "model"
    AGENT = "agent"


class Isolation(StrEnum):
    SANDBOX = "sandbox"
    NONE = "none"


class Role(StrEnum):
    ADMIN = "admin"
    APPROVER = "approver"
    SUBMITTER = "submitter"
    RATER = "rater"
    AUDITOR = "auditor"
    WORKER = "worker"


class QuestionType(StrEnum):
    YES_NO = "yes-no"
    CHOICE = "choice"
    SCALE = "scale"


class RaterKind(StrEnum):
    PERSON = "person"
    MODEL = "model"


class Method(StrEnum):
    """How raters' disagreements were settled."""

    THIRD_PARTY = "third-party"
    DISCUSSION = "discussion"


class ReviewStage(StrEnum):
    NOT_BEGUN = "not_begun"
    LABELLING = "labelling"
    LABELLED = "labelled"
    ADJUDICATED = "adjudicated"
    FINAL = "final"


class Scope(StrEnum):
    """What a verdict speaks about: these very cases, or cases like them."""

    FROZEN = "frozen"
    GENERAL = "general"


class Stopping(StrEnum):
    FIXED = "fixed"
    FIVE_LOOKS = "five-looks"
    ANYTIME = "anytime"


class Measure(StrEnum):
    """What an agent uses. A verdict can be about one of these instead of passing."""

    COST = "cost"
    TOKENS = "tokens"
    TIME = "time"
    TURNS = "turns"


class AtCap(StrEnum):
    """What becomes of a run that its spending cap ends."""

    ANALYSE = "analyse"  # The verdict rests on the pairs that it paid for.
    WAIT = "wait"  # The other units are missing, until a higher cap lets them run.


class Call(StrEnum):
    """What a look decides for one candidate."""

    CONTINUE = "continue"
    BETTER = "better"
    WORSE = "worse"
    FUTILE = "futile"


class Gate(StrEnum):
    BETTER = "better"
    NO_WORSE = "no-worse"
    SMALLER = "smaller"
    CHEAPER = "cheaper"
    ALL_PASS = "all-pass"
    MEDIAN_SHIFT = "median-shift"
    NO_CASE_REGRESSES = "no-case-regresses"


class CostBasis(StrEnum):
    EXACT = "exact"
    BOUND = "bound"  # Somewhere from what is charged up to that plus what is held.
    UNMETERED = "unmetered"
    FREE = "free"


class State(StrEnum):
    """Where a unit or an attempt stands. SUCCEEDED means that the host finished, not that the unit passed."""

    PENDING = "PENDING"
    RESERVED = "RESERVED"
    PREPARED = "PREPARED"
    SUCCEEDED = "SUCCEEDED"
    FAILED_KNOWN = "FAILED_KNOWN"
    RESULT_UNKNOWN = "RESULT_UNKNOWN"
    REFUSED = "REFUSED"


class Blame(StrEnum):
    AGENT = "agent"
    INFRASTRUCTURE = "infrastructure"


class Party(StrEnum):
    """Whose doing it is that a unit failed or is missing."""

    AGENT = "agent"
    PROVIDER = "provider"
    LEDGERD = "ledgerd"  # With its machine, its caps and the study's graders.


class Cause(StrEnum):
    """Why an attempt did not succeed. The cause alone decides its state and blame."""

    TIMEOUT = "timeout"
    TURN_LIMIT = "turn_limit"
    CONTEXT_LIMIT = "context_limit"
    OUTPUT_LIMIT = "output_limit"
    ATTEMPT_LIMIT = "attempt_limit"
    DECLINED = "declined"
    USED_TOOL = "used_tool"
    INVALID_ANSWER = "invalid_answer"
    RESOURCE_LIMIT = "resource_limit"

    PROVIDER_ERROR = "provider_error"
    PROVIDER_CAPACITY = "provider_capacity"
    PROVIDER_UNREACHABLE = "provider_unreachable"
    KEY_REJECTED = "key_rejected"
    NO_CREDIT = "no_credit"
    MALFORMED_OUTPUT = "malformed_output"
    WRONG_MODEL = "wrong_model"
    REQUEST_REFUSED = "request_refused"
    HOST_ERROR = "host_error"
    INTERNAL_ERROR = "internal_error"
    LAUNCH_FAILED = "launch_failed"
    NONZERO_EXIT = "nonzero_exit"
    NOT_DELIVERED = "not_delivered"
    CONTAMINATED = "contaminated"
    CHANGES_TOO_LARGE = "changes_too_large"
    UNAUTHORIZED = "unauthorized"
    CAP_REACHED = "cap_reached"
    PAUSED = "paused"
    DEFAULT_LIMIT = "default_limit"
    CANCELLED = "cancelled"

    ANSWER_LOST = "answer_lost"
    DAEMON_DIED = "daemon_died"
    WORKER_LOST = "worker_lost"
    RESTORED = "restored"

    @property
    def state(self) -> State:
        return State.RESULT_UNKNOWN if self in _UNKNOWN_CAUSES else State.FAILED_KNOWN

    @property
    def blame(self) -> Blame | None:
        if self in _UNKNOWN_CAUSES:
            return None
        return Blame.AGENT if self in _AGENT_CAUSES else Blame.INFRASTRUCTURE


_UNKNOWN_CAUSES = frozenset({Cause.ANSWER_LOST, Cause.DAEMON_DIED, Cause.WORKER_LOST, Cause.RESTORED})
_AGENT_CAUSES = frozenset(
    {
        Cause.TIMEOUT,
        Cause.TURN_LIMIT,
        Cause.CONTEXT_LIMIT,
        Cause.OUTPUT_LIMIT,
        Cause.ATTEMPT_LIMIT,
        Cause.DECLINED,
        Cause.USED_TOOL,
        Cause.INVALID_ANSWER,
        Cause.RESOURCE_LIMIT,
    }
)


class Ending(StrEnum):
    """How a request ended, which decides what it costs."""

    METERED = "metered"  # Answered with final usage: charged at that usage.
    FREE = "free"  # A 4xx, 503, 529 or no connection: costs nothing.
    UNMETERED = "unmetered"  # Ended without usable usage: keeps its reservation.
    LOST = "lost"  # Sent, and the answer never arrived whole: keeps its reservation.


class Delivery(StrEnum):
    """How far an arm's text got."""

    UNVERIFIED = "unverified"  # The gateway saw no request.
    PLACED = "placed"
    OFFERED = "offered"  # The model was shown a skill's description.
    SENT = "sent"


class Use(StrEnum):
    """What became of an MCP server, hook, subagent, plugin or file of settings in an attempt."""

    PLACED = "placed"  # Nothing shows more. For a hook, its event never came.
    LOADED = "loaded"  # Of a server: it started.
    OFFERED = "offered"  # A request showed the model its tools.
    CALLED = "called"
    RAN = "ran"
    BLOCKED = "blocked"  # A hook stopped what the agent was about to do.
    FAILED = "failed"  # A hook ran, and ended with an error.
    TIMED_OUT = "timed_out"
    BROKEN = "broken"  # It could not start.
    STUCK = "stuck"  # It hangs, loops or blocks everything, so that no attempt could work.


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"


class Recovery(StrEnum):
    RETRY = "retry"
    ABANDON = "abandon"


class Verdict(StrEnum):
    BETTER = "BETTER"
    WORSE = "WORSE"
    INCONCLUSIVE = "INCONCLUSIVE"
    EXPLORATORY = "EXPLORATORY"  # A round of `explore` has an estimate, and no verdict.


class Sharing(StrEnum):
    """Whose earlier results a member's exploratory plan may reuse."""

    NONE = "none"
    OWN = "own"
    TEAM = "team"


class Reason(StrEnum):
    """Why a guard said no, or why a run stopped."""

    NOT_AUTHORIZED = "not_authorized"
    AUTHORIZATION_NOT_YET_VALID = "authorization_not_yet_valid"
    AUTHORIZATION_EXPIRED = "authorization_expired"
    AUTHORIZATION_REVOKED = "authorization_revoked"
    AUTHORIZATION_VOID = "authorization_void"
    MODE_MISMATCH = "mode_mismatch"
    ISOLATION_TOO_WEAK = "isolation_too_weak"

    SPENDING_CAP = "spending_cap"
    MONTHLY_CEILING = "monthly_ceiling"
    ATTEMPT_CAP = "attempt_cap"
    REQUEST_CAP = "request_cap"
    ATTEMPT_REQUEST_CAP = "attempt_request_cap"
    ATTEMPT_ALLOWANCE = "attempt_allowance"
    REQUESTS_IN_FLIGHT = "requests_in_flight"

    MODEL_NOT_ALLOWED = "model_not_allowed"
    ROUTE_NOT_ALLOWED = "route_not_allowed"
    UNBOUNDED_REQUEST = "unbounded_request"
    ATTEMPT_CLOSED = "attempt_closed"

    UNKNOWN_STREAK = "unknown_streak"
    CAPACITY_STREAK = "capacity_streak"
    KEY_REJECTED = "key_rejected"
    NO_CREDIT = "no_credit"
    MODEL_NOT_FOUND = "model_not_found"
    WRONG_MODEL = "wrong_model"
    NO_WAY_TO_PROVIDER = "no_way_to_provider"
    REQUESTS_REJECTED = "requests_rejected"
    PROVIDER_OUTAGE = "provider_outage"
    USAGE_WINDOW = "usage_window"
    USAGE_OVERRUN = "usage_overrun"
    STRICT = "strict"
    CANCELLED = "cancelled"
    DAEMON_STOPPED = "daemon_stopped"
    DAEMON_DIED = "daemon_died"

    DAEMON_RESTARTED = "daemon_restarted"
    CLUSTER_UNAVAILABLE = "cluster_unavailable"
    STOPPED_EARLY = "stopped_early"
    DRIFT = "drift"
    PROVIDER_UNAVAILABLE = "provider_unavailable"
    SANDBOX_UNAVAILABLE = "sandbox_unavailable"
    PROBE_FAILED = "probe_failed"
    FEATURE_BROKEN = "feature_broken"
    SETUP_FAILED = "setup_failed"
    SAME_FAILURE = "same_failure"
    INTERNAL_ERROR = "internal_error"
    LOGIN_NEEDS_NO_ISOLATION = "login_needs_no_isolation"
    NOT_A_SUBSCRIPTION = "not_a_subscription"
    NOT_REUSABLE = "not_reusable"
    REUSE_FORBIDDEN = "reuse_forbidden"
    LESS_TO_REUSE = "less_to_reuse"

    BAD_SIGNATURE = "bad_signature"
    UNKNOWN_KEY = "unknown_key"
    WRONG_LEDGER = "wrong_ledger"
    UNKNOWN_PLAN = "unknown_plan"
    KEY_REVOKED = "key_revoked"
    ROLE_MISSING = "role_missing"
    INVITATION_INVALID = "invitation_invalid"
    APPROVER_CAP = "approver_cap"
    APPROVER_CEILING = "approver_ceiling"
    APPROVER_IS_SUBMITTER = "approver_is_submitter"
    SANDBOX_REQUIRED = "sandbox_required"
    NO_REVIEW = "no_review"
    RUN_UNFINISHED = "run_unfinished"
    UNDER_REVIEW = "under_review"
    UNKNOWN_PACKET = "unknown_packet"
    RATER_REPEATED = "rater_repeated"
    LABELS_COMPLETE = "labels_complete"
    LABELS_AWAITED = "labels_awaited"
    ADJUDICATOR_RATED = "adjudicator_rated"
    ALREADY_ADJUDICATED = "already_adjudicated"
    ADJUDICATION_AWAITED = "adjudication_awaited"
    REVIEW_FINAL = "review_final"
    COMMAND_CONFLICT = "command_conflict"
    NOT_RECOVERABLE = "not_recoverable"
    NO_EXTENSION = "no_extension"
    ALREADY_EXTENDED = "already_extended"
    ALREADY_DECIDED = "already_decided"
    UNITS_WAITING = "units_waiting"
    RUN_IN_PROGRESS = "run_in_progress"
    NO_RUN = "no_run"
    OUT_OF_ORDER = "out_of_order"
    INVALID_TRANSITION = "invalid_transition"
