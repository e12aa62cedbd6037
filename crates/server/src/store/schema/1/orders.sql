CREATE TABLE agents (
    tenant TEXT NOT NULL,
    host TEXT NOT NULL,
    credential TEXT NOT NULL UNIQUE,
    version TEXT,
    enrolled BIGINT NOT NULL,
    seen BIGINT,
    revoked BIGINT,
    PRIMARY KEY (tenant, host)
);
CREATE INDEX credentials_by_revocation ON credentials (revoked);

-- `request` is a digest of what was asked. `action` is JSON, and so are the `counts` of an order that has ended.
CREATE TABLE orders (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    request TEXT NOT NULL,
    action TEXT NOT NULL,
    targets TEXT NOT NULL,
    rollout TEXT,
    made_by TEXT NOT NULL,
    created BIGINT NOT NULL,
    fetch_by BIGINT NOT NULL,
    finish_by BIGINT NOT NULL,
    ended BIGINT,
    counts TEXT,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX orders_by_age ON orders (tenant, created);
CREATE INDEX orders_by_end ON orders (ended);

-- An order on one host. `id` is the order's.
CREATE TABLE deliveries (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    host TEXT NOT NULL,
    state TEXT NOT NULL,
    detail TEXT,
    verdict TEXT,
    PRIMARY KEY (tenant, id, host)
);
CREATE INDEX deliveries_waiting ON deliveries (tenant, id) WHERE state = 'waiting';

-- `document` is the rollout as the API gives it, and `course` its waves' hosts and its patience, both as JSON.
CREATE TABLE rollouts (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    request TEXT NOT NULL,
    created BIGINT NOT NULL,
    ended BIGINT,
    document TEXT NOT NULL,
    course TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- The tenant is '' for the whole organisation.
CREATE TABLE stops (
    tenant TEXT PRIMARY KEY,
    reason TEXT NOT NULL,
    made_by TEXT NOT NULL,
    since BIGINT NOT NULL
);
