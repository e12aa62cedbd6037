-- What one project last said of a host, of a stack or of itself. The project is '' for an agent that never reported.
-- Rows are narrow, since every report rewrites one and the fleet page reads all. A time that has not been is 0.
CREATE TABLE subjects (
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    project TEXT NOT NULL,
    -- By the findings alone. Readers allow for `due` and `lapses`.
    verdict TEXT NOT NULL,
    since BIGINT NOT NULL,
    -- The last report that `due` was counted from, the last whole one, and the last that said anything.
    reported BIGINT NOT NULL,
    compared BIGINT NOT NULL,
    touched BIGINT NOT NULL,
    due BIGINT NOT NULL,
    -- When the last hold ends, and when the first ends that hides a difference.
    held BIGINT NOT NULL,
    lapses BIGINT NOT NULL,
    findings BIGINT NOT NULL,
    -- 1 once the alert of silence is raised.
    alerted BIGINT NOT NULL,
    -- Of the row in `accounts`, which is written only when it changes.
    digest TEXT NOT NULL,
    PRIMARY KEY (tenant, kind, name, project)
);

CREATE TABLE accounts (
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    project TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (tenant, kind, name, project)
);

-- Reports that would do harm if they were taken twice.
CREATE TABLE receipts (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    time BIGINT NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE push_rollouts (
    tenant TEXT NOT NULL,
    project TEXT NOT NULL,
    id TEXT NOT NULL,
    heard BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (tenant, project, id)
);

-- At most one row: the last event that the alert webhook has had, and until when a replica is sending the next.
CREATE TABLE alert_cursor (
    id BIGINT PRIMARY KEY,
    number BIGINT NOT NULL,
    leased BIGINT NOT NULL
);
