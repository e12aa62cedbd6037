CREATE TABLE events (
    number BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    tenant TEXT NOT NULL,
    event TEXT NOT NULL,
    project TEXT,
    host TEXT,
    stack TEXT,
    document TEXT NOT NULL
);
CREATE INDEX events_by_tenant ON events (tenant, number);
CREATE INDEX events_by_host ON events (tenant, host, number);
