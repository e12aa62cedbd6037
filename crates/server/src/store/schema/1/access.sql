CREATE TABLE tenants (
    name TEXT PRIMARY KEY,
    created BIGINT NOT NULL
);

-- The tenant is '' for a role in the whole organisation.
CREATE TABLE members (
    who TEXT NOT NULL,
    tenant TEXT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (who, tenant, role)
);

-- Tokens, browser sessions, enrolment tokens and agents. `holder` is JSON; only a digest of the secret is kept.
CREATE TABLE credentials (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    kind TEXT NOT NULL,
    tenant TEXT NOT NULL,
    holder TEXT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT,
    revoked BIGINT
);
CREATE INDEX credentials_by_tenant ON credentials (tenant, kind);
