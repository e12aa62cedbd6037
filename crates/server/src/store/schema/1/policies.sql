-- The tenant is '' for the organisation's baseline.
CREATE TABLE policies (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- `document` is JSON, here and in `shares`.
CREATE TABLE exceptions (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    expires BIGINT NOT NULL,
    document TEXT NOT NULL
);

CREATE TABLE shares (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    tenant TEXT NOT NULL,
    document TEXT NOT NULL
);

-- A row's stamp is new whenever that tenant's policies or exceptions change, so replicas know what to compile.
CREATE TABLE policy_stamps (
    tenant TEXT PRIMARY KEY,
    stamp TEXT NOT NULL
);
