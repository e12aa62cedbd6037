-- `authors` and `denials` are JSON lists. `substance` is the same for plans that would do the same.
-- `ended` is 'rejected' or 'applied'.
CREATE TABLE plans (
    tenant TEXT NOT NULL,
    digest TEXT NOT NULL,
    project TEXT,
    substance TEXT NOT NULL,
    headline TEXT NOT NULL,
    authors TEXT NOT NULL,
    submitter TEXT NOT NULL,
    submitted BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    denials TEXT NOT NULL,
    needed BIGINT NOT NULL,
    ended TEXT,
    ending TEXT,
    document TEXT NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CREATE INDEX plans_by_time ON plans (tenant, submitted);
CREATE INDEX plans_by_substance ON plans (tenant, substance);

-- `person` is who answers for the credential, and `lineage` a JSON list of its holder and its makers.
CREATE TABLE approvals (
    tenant TEXT NOT NULL,
    digest TEXT NOT NULL,
    person TEXT NOT NULL,
    lineage TEXT NOT NULL,
    given BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    statement TEXT,
    signature TEXT,
    PRIMARY KEY (tenant, digest, person)
);

-- The notices that the audit log has, since a spool may send one twice.
CREATE TABLE broken_glass (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
