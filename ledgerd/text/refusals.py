"""What each refusal means, and what to do about it."""

from typing import NamedTuple

from ledgerd.errors import Refusal
from ledgerd_contracts.codes import Reason

_RESUME = "trialctl {run}{place}{loose}"
_SIGN = f"{_RESUME} --max-usd N"
_SIGN_IN_A_TEAM = "An approver signs with `trialctl authorize {plan} --max-usd N{loose}`. Then: " + _RESUME
_SIGN_FIRST = "An approver first signs with `trialctl authorize {plan} --max-usd N{loose}`. "

_ADVICE = {
    Reason.NOT_AUTHORIZED: (
        "Nobody has authorized this plan.",
        f"Sign and run it with: {_SIGN}",
    ),
    Reason.AUTHORIZATION_NOT_YET_VALID: (
        "The authorization starts later than the daemon's clock says it is now.",
        f"Check the clock, then sign again with: {_SIGN}",
    ),
    Reason.AUTHORIZATION_EXPIRED: ("The authorization has expired.", f"Sign a new one with: {_SIGN}"),
    Reason.AUTHORIZATION_REVOKED: ("The authorization was revoked.", f"Sign a new one with: {_SIGN}"),
    Reason.AUTHORIZATION_VOID: (
        "The ledger was restored from a backup, which voids authorizations.",
        "Sign a new one with: trialctl authorize {plan} --max-usd N{loose}",
    ),
    Reason.MODE_MISMATCH: ("The authorization is for another execution mode.", f"Sign again with: {_SIGN}"),
    Reason.ISOLATION_TOO_WEAK: (
        "The authorization demands a sandbox.",
        f"To run without one, sign for that with: {_SIGN} --isolation none",
    ),
    Reason.SPENDING_CAP: (
        "The spending cap leaves no room for the worst case of the next units.",
        f"To go on, raise the cap, which counts all that the plan has spent: {_SIGN}",
    ),
    Reason.MONTHLY_CEILING: (
        "The monthly ceiling leaves no room for the worst case of the next units.",
        f"Raise `monthly_usd` in ledgerd.toml or wait for next month (UTC), then: {_RESUME}",
    ),
    Reason.ATTEMPT_CAP: (
        "The authorization's cap on attempts is reached.",
        "Raise it with: trialctl authorize {plan} --max-usd N{loose} --max-attempts N",
    ),
    Reason.REQUEST_CAP: (
        "The authorization's cap on requests is reached.",
        "Raise it with: trialctl authorize {plan} --max-usd N{loose} --max-requests N",
    ),
    Reason.UNKNOWN_STREAK: (
        "Three attempts in a row lost their answers.",
        f"Check the provider and the network, then resume with: {_RESUME}",
    ),
    Reason.CAPACITY_STREAK: (
        "Three attempts in a row found the provider overloaded, failing or unreachable.",
        f"Once it is back, resume with: {_RESUME}",
    ),
    Reason.KEY_REJECTED: (
        "The provider rejected its key.",
        f"Correct the key or renew the login, then resume with: {_RESUME}",
    ),
    Reason.NO_CREDIT: ("The provider says that the account has no credit.", f"Top it up, then resume with: {_RESUME}"),
    Reason.MODEL_NOT_FOUND: (
        "The provider does not know the model, which may be retired, or its address is wrong.",
        "Correct `model` in study.toml and submit its folder with --new-plan, or correct `base_url` in ledgerd.toml "
        f"and resume with: {_RESUME}",
    ),
    Reason.REQUESTS_REJECTED: (
        "The provider rejects every request of one arm, whatever the case.",
        "Correct the study and submit its folder with --new-plan. "
        f"If the provider was at fault, resume with: {_RESUME}",
    ),
    Reason.WRONG_MODEL: (
        "Another model answered than the one that the plan asks for.",
        "Correct the provider, or if that is the same model list its name under the provider's `served_as` in "
        f"ledgerd.toml. Then resume with: {_RESUME}",
    ),
    Reason.NO_WAY_TO_PROVIDER: ("No request can reach the provider.", f"Correct that, then resume with: {_RESUME}"),
    Reason.PROVIDER_OUTAGE: (
        "The provider has been failing for longer than a run waits (its `outage_s` in ledgerd.toml).",
        f"Once it is back, resume with: {_RESUME}",
    ),
    Reason.USAGE_WINDOW: (
        "The subscription includes no more usage before the authorization expires.",
        f"To go on, sign for long enough, and the run will wait: {_SIGN} --expires 8d",
    ),
    Reason.USAGE_OVERRUN: (
        "The provider reported more usage than a request had reserved, so the cap cannot be relied on.",
        f"Check that it honours the output limit (`output_limit_field`) before you resume with: {_RESUME}",
    ),
    Reason.STRICT: (
        "The study is strict: it stops at a failed attempt and allows no retry.",
        "Raise `round` in study.toml to run it afresh.",
    ),
    Reason.CANCELLED: ("The run was cancelled.", f"Resume with: {_RESUME}"),
    Reason.DAEMON_STOPPED: ("The daemon was asked to stop.", f"Resume with: {_RESUME}"),
    Reason.INTERNAL_ERROR: (
        "The run stopped at a fault in ledgerd or a plugin. ledgerd.log has the details.",
        f"Please report it. To try again: {_RESUME}",
    ),
    Reason.DAEMON_DIED: ("The daemon died during the run.", f"Resume with: {_RESUME}"),
    Reason.DAEMON_RESTARTED: ("The daemon is restarting, and then goes on by itself.", f"If not: {_RESUME}"),
    Reason.CLUSTER_UNAVAILABLE: ("The cluster cannot take attempts.", f"Correct that, then: {_RESUME}"),
    Reason.DRIFT: (
        "Refused as drift: what would run now is not what was frozen.",
        "Restore what changed, or raise `round` in study.toml to freeze the study afresh.",
    ),
    Reason.LESS_TO_REUSE: (
        "Fewer earlier results can be reused than was said, so no attempt started.",
        "Run `trialctl explore` again, which first says what it would pay for now.",
    ),
    Reason.PROVIDER_UNAVAILABLE: ("The provider cannot be used.", f"Correct that, then: {_RESUME}"),
    Reason.SANDBOX_UNAVAILABLE: (
        "Agents run in a sandbox, and none is available.",
        f"To let them loose here instead, if the study has no image, sign with: {_SIGN} --isolation none",
    ),
    Reason.PROBE_FAILED: (
        "The probe did not show that the agent works and is confined, so no attempt started.",
        "See each check with: trialctl probe {plan}",
    ),
    Reason.FEATURE_BROKEN: (
        "An MCP server, hook, plugin or setting of the agent's does not work, so no attempt started.",
        "Correct it or drop its file with `without`, and submit the folder again. `trialctl probe` tries it free.",
    ),
    Reason.SETUP_FAILED: (
        "The set-up failed, so no attempt started.",
        "Correct [setup] in study.toml, try it with `trialctl check`, and submit the folder again. "
        f"If only the network was at fault: {_RESUME}",
    ),
    Reason.SAME_FAILURE: (
        "The run paused, because the first units of every arm failed in the same way. The tests may be unable to run.",
        "If so, correct the study and submit its folder with --new-plan. "
        f"If the agents really failed, go on with: {_RESUME}",
    ),
    Reason.LOGIN_NEEDS_NO_ISOLATION: (
        "A subscription login passes the gateway by, so it cannot run in the sandbox.",
        "To accept that, run: trialctl submit {plan} --max-usd 0 --isolation none",
    ),
    Reason.NOT_A_SUBSCRIPTION: (
        "The login was not confirmed as a subscription, and an API key would be billed with no cap.",
        f"Correct it in ledgerd.toml, then: {_RESUME} --isolation none",
    ),
    Reason.RUN_IN_PROGRESS: ("The plan is running.", "Wait for it, or stop it with: trialctl cancel {plan}"),
    Reason.NOT_RECOVERABLE: (
        "Only units with an unknown result or an infrastructure failure can be recovered.",
        "List them with: trialctl recover {plan}",
    ),
    Reason.NO_EXTENSION: (
        "This plan was frozen without an extension, so a second look at its results would not be fair.",
        "For a new and larger trial, raise `repetitions` in study.toml, and set `extensions = 1` under [analysis].",
    ),
    Reason.ALREADY_EXTENDED: (
        "This plan has had its one extension.",
        "For a new and larger trial, add cases or raise `repetitions` in study.toml.",
    ),
    Reason.ALREADY_DECIDED: (
        "Only an INCONCLUSIVE study can be extended, and this one has its verdict.",
        "Read it with: trialctl report {plan}",
    ),
    Reason.UNITS_WAITING: (
        "The plan has units left to run, so there is nothing to extend yet.",
        f"Run them with: {_SIGN}",
    ),
    Reason.KEY_REVOKED: (
        "This key was revoked.",
        "Move id_ed25519 out of your TRIALCTL_HOME, and join with a new key on a new invitation.",
    ),
    Reason.UNKNOWN_KEY: ("The ledger does not know that key.", "List the keys with: trialctl keys"),
    Reason.ROLE_MISSING: (
        "This key lacks the role to sign that.",
        "Authorizations, recoveries, regrades and extensions take an approver. See your roles with: trialctl whoami",
    ),
    Reason.INVITATION_INVALID: ("The invitation was used, revoked or has expired.", "Ask an admin for a new one."),
    Reason.APPROVER_CAP: (
        "That is more than the operator's policy lets this approver sign for.",
        "Sign for less, or ask another approver.",
    ),
    Reason.APPROVER_CEILING: (
        "The approver's monthly ceiling leaves no room for the worst case of the next units.",
        f"Have another approver sign, or wait for next month (UTC), then: {_RESUME}",
    ),
    Reason.APPROVER_IS_SUBMITTER: (
        "The operator's policy lets nobody approve a plan that they submitted.",
        "Ask another approver to run: trialctl authorize {plan} --max-usd N{loose}",
    ),
    Reason.SANDBOX_REQUIRED: ("The operator's policy demands the sandbox.", "Leave out --isolation none."),
    Reason.NO_REVIEW: ("This plan has no [review].", "Add one to study.toml, and run that as a new plan."),
    Reason.RUN_UNFINISHED: (
        "A review begins once the run is finished, with no unit left to run or recover.",
        "See what is left with: trialctl status {plan}",
    ),
    Reason.UNDER_REVIEW: (
        "The plan's outputs have gone to review, so none can be added.",
        "Raise `round` in study.toml to run it afresh.",
    ),
    Reason.UNKNOWN_PACKET: ("There is no such packet.", "The organizer gets its code from: trialctl review packet"),
    Reason.RATER_REPEATED: (
        "This rater has handed in labels already, under this name, another spelling of it, or this key.",
        "Labels cannot be changed, and each rater must be another person or model.",
    ),
    Reason.LABELS_COMPLETE: ("All the raters that the plan asks for have handed in their labels.", ""),
    Reason.LABELS_AWAITED: ("Not every rater has handed in their labels.", "They do so with: trialctl review submit"),
    Reason.ADJUDICATOR_RATED: (
        "One of the raters cannot be a third party.",
        "Ask somebody else, or if the raters settled it together give --method discussion.",
    ),
    Reason.ALREADY_ADJUDICATED: ("The disagreements have been adjudicated, for good.", ""),
    Reason.ADJUDICATION_AWAITED: (
        "The raters disagree on some labels.",
        "Settle those first, with: trialctl review adjudicate {plan}",
    ),
    Reason.REVIEW_FINAL: ("The review is final, and takes no more labels.", ""),
    Reason.WRONG_LEDGER: ("The command was signed for another ledger.", "Sign it again for this one."),
}
_ABOUT_LABELS = (
    Reason.RATER_REPEATED,
    Reason.LABELS_COMPLETE,
    Reason.LABELS_AWAITED,
    Reason.ADJUDICATOR_RATED,
    Reason.ALREADY_ADJUDICATED,
    Reason.ADJUDICATION_AWAITED,
    Reason.REVIEW_FINAL,
)


class Resuming(NamedTuple):
    """What the command that goes on with a plan must allow for, or it would be refused."""

    run: str = ""  # In place of `submit PLAN`.
    unsandboxed: bool = False
    unsigned: bool = False


_AS_USUAL = Resuming()


def next_step(reason: Reason, plan: str, cluster: bool = False, team: bool = False, how: Resuming = _AS_USUAL) -> str:
    """In a `team`, whoever submitted the plan may be unable to sign for it."""
    step = _ADVICE.get(reason, ("", ""))[1]
    if how.unsigned and _RESUME in step and _SIGN not in step:
        step = _SIGN_FIRST + step if team else step.replace(_RESUME, _SIGN)
    step = _SIGN_IN_A_TEAM if team and step.endswith(_SIGN) else step
    loose = " --isolation none" * (how.unsandboxed and "--isolation" not in step)
    return step.format(plan=plan[:12], run=how.run or f"submit {plan[:12]}", place=" --cluster" * cluster, loose=loose)


def what_happened(reason: Reason) -> str:
    return _ADVICE[reason][0] if reason in _ADVICE else f"Refused: {reason}."


def explain(
    reason: Reason,
    plan: str,
    detail: str = "",
    money: str = "",
    cluster: bool = False,
    team: bool = False,
    how: Resuming = _AS_USUAL,
) -> str:
    return ("\n" if "\n" in detail else " ").join(
        filter(None, [what_happened(reason), detail, money, next_step(reason, plan, cluster, team, how)])
    )


def refusal(reason: Reason, plan: str, detail: str = "", cluster: bool = False, team: bool = False) -> Refusal:
    money = "" if reason in _ABOUT_LABELS else "This command spent nothing."
    return Refusal(explain(reason, plan, detail, money, cluster, team), code=reason)
