-- When the row was made, by the server's clock. Of tenants that report one host's name, this says whose it is.
ALTER TABLE subjects ADD COLUMN created BIGINT NOT NULL DEFAULT 0;
