CREATE TABLE docs (id bigint PRIMARY KEY, updated_at timestamptz, body jsonb) :storage;
INSERT INTO docs SELECT i, moment(i), document(i, 800) FROM generate_series(1, :rows) i;
