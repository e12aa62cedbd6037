CREATE TABLE audit (
    number BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    tenant TEXT,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL,
    hash TEXT NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant, number);

-- One row. The next entry follows it, so entries cut from the end leave a gap.
CREATE TABLE audit_head (
    number BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_head (number, hash) VALUES (0, '');
