-- Comments inside a statement are kept in the file, where Datasette and `sqlite-utils schema` show them.

CREATE TABLE ledger (
    checkpoint TEXT NOT NULL,  -- The signed head of the log when the snapshot was begun.
    verifier_key TEXT NOT NULL,
    ledgerd_version TEXT NOT NULL
);

CREATE TABLE plans (
    plan TEXT PRIMARY KEY,
    study TEXT NOT NULL,
    round INTEGER NOT NULL,
    rehearsal INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    frozen_at TEXT NOT NULL,
    headline TEXT NOT NULL,
    charged_microusd INTEGER NOT NULL,
    held_microusd INTEGER NOT NULL,  -- Reserved, and perhaps billed.
    disagreement TEXT,  -- Of the latest grades with the frozen result. Columns named latest_ follow those grades.
    gate TEXT NOT NULL  -- keep or reject
);

CREATE TABLE arms (
    plan TEXT NOT NULL REFERENCES plans (plan),
    arm TEXT NOT NULL,
    is_control INTEGER NOT NULL,
    host TEXT NOT NULL,
    model TEXT,
    instructions TEXT,
    passed INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    missing INTEGER NOT NULL,
    pass_rate REAL,  -- Among the units that are not missing.
    latest_passed INTEGER NOT NULL,
    latest_failed INTEGER NOT NULL,
    latest_missing INTEGER NOT NULL,
    latest_pass_rate REAL,
    PRIMARY KEY (plan, arm)
);

CREATE TABLE comparisons (
    plan TEXT NOT NULL REFERENCES plans (plan),
    arm TEXT NOT NULL,
    control TEXT NOT NULL,
    estimate REAL NOT NULL,  -- Candidate minus control, as a fraction: the middle of the next two.
    estimate_low REAL NOT NULL,  -- With every missing unit counted against the candidate,
    estimate_high REAL NOT NULL,  -- and for it.
    lower REAL NOT NULL,
    upper REAL NOT NULL,
    verdict TEXT NOT NULL,  -- As frozen.
    latest_estimate REAL NOT NULL,  -- With the last amendment and later retries. Without any, as frozen.
    latest_lower REAL NOT NULL,
    latest_upper REAL NOT NULL,
    latest_verdict TEXT NOT NULL,
    measure TEXT,  -- With one, the figures above are ratios of totals, candidate over control.
    PRIMARY KEY (plan, arm)
);

CREATE TABLE case_columns (
    plan TEXT NOT NULL REFERENCES plans (plan),
    case_id TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT,  -- As JSON, unless it is text.
    PRIMARY KEY (plan, case_id, name)
);

CREATE TABLE units (
    plan TEXT NOT NULL REFERENCES plans (plan),
    unit TEXT NOT NULL,  -- case/arm/repetition
    number INTEGER NOT NULL,  -- Its place in the frozen order.
    case_id TEXT NOT NULL,
    arm TEXT NOT NULL,
    repetition INTEGER NOT NULL,
    outcome TEXT NOT NULL,  -- pass, fail, missing or not_counted
    value REAL,  -- What the analysis takes, from 0 to 1.
    cause TEXT,
    attempt INTEGER,  -- Its last.
    cost_basis TEXT NOT NULL,
    charged_microusd INTEGER NOT NULL,
    held_microusd INTEGER NOT NULL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    duration_ms INTEGER,
    prompt TEXT NOT NULL,
    expected TEXT,
    latest_outcome TEXT NOT NULL,
    latest_value REAL,
    PRIMARY KEY (plan, unit)
);

CREATE TABLE attempts (
    plan TEXT NOT NULL REFERENCES plans (plan),
    attempt INTEGER NOT NULL,
    unit TEXT NOT NULL,
    state TEXT NOT NULL,
    cause TEXT,
    blame TEXT,
    answer TEXT,
    whole_trace INTEGER,  -- If not, tool_calls may lack some.
    PRIMARY KEY (plan, attempt)
);

CREATE TABLE requests (
    plan TEXT NOT NULL REFERENCES plans (plan),
    attempt INTEGER NOT NULL,
    request INTEGER NOT NULL,
    grader TEXT,  -- For a judge's request.
    model TEXT NOT NULL,
    served_model TEXT,
    ending TEXT,
    status INTEGER,
    input_tokens INTEGER,  -- The cached ones included.
    cache_read_tokens INTEGER,
    output_tokens INTEGER,
    reserved_microusd INTEGER NOT NULL,
    charged_microusd INTEGER NOT NULL,
    PRIMARY KEY (plan, attempt, request)
);

CREATE TABLE grades (
    plan TEXT NOT NULL REFERENCES plans (plan),
    attempt INTEGER NOT NULL,
    grader TEXT NOT NULL,  -- An amendment's starts with its number and a colon.
    outcome TEXT NOT NULL,  -- pass, fail or error
    reason TEXT NOT NULL,
    model_labelled INTEGER NOT NULL,
    PRIMARY KEY (plan, attempt, grader)
);

CREATE TABLE scores (
    plan TEXT NOT NULL REFERENCES plans (plan),
    attempt INTEGER NOT NULL,
    grader TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (plan, attempt, grader, name)
);

CREATE TABLE tool_calls (
    plan TEXT NOT NULL REFERENCES plans (plan),
    attempt INTEGER NOT NULL,
    position INTEGER NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT,  -- JSON
    status TEXT,
    result TEXT,
    PRIMARY KEY (plan, attempt, position)
);

CREATE VIEW results AS
SELECT
    study, round, rehearsal, case_id, arm, repetition, outcome,
    CASE outcome WHEN 'pass' THEN 1 WHEN 'fail' THEN 0 END AS passed,
    value, units.cause,
    -- A sum must not take an unknown cost for nothing.
    CASE cost_basis WHEN 'exact' THEN units.charged_microusd / 1e6 END AS cost_usd,
    input_tokens, output_tokens, duration_ms, prompt, expected, answer, plan, units.unit, attempt,
    latest_outcome, latest_value
FROM units JOIN plans USING (plan) LEFT JOIN attempts USING (plan, attempt);

CREATE VIEW case_results AS
SELECT
    study, round, rehearsal, case_id, arm,
    sum(outcome = 'pass') AS passed, sum(outcome = 'fail') AS failed, sum(outcome = 'missing') AS missing,
    avg(passed) AS pass_rate, plan,
    sum(latest_outcome = 'pass') AS latest_passed, sum(latest_outcome = 'fail') AS latest_failed
FROM results GROUP BY plan, case_id, arm;

CREATE INDEX units_by_block ON units (plan, case_id, repetition, arm);

CREATE VIEW pairs AS
SELECT
    study, round, rehearsal, own.case_id, own.repetition, own.arm,
    other.outcome AS control_outcome, own.outcome, own.value - other.value AS difference, own.plan,
    own.latest_value - other.latest_value AS latest_difference
FROM units AS own
JOIN plans USING (plan)
JOIN comparisons USING (plan, arm)
JOIN units AS other
    ON (other.plan, other.case_id, other.repetition, other.arm) = (own.plan, own.case_id, own.repetition, control);

CREATE VIEW grade_results AS
SELECT study, round, rehearsal, case_id, arm, repetition, grader, grades.outcome, reason, model_labelled, plan, attempt
FROM units JOIN plans USING (plan) JOIN grades USING (plan, attempt);
