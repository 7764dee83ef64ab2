CREATE TABLE orders (
  id bigint PRIMARY KEY, status smallint, customer uuid, total numeric(12, 2), ship_to text, note text,
  created_at timestamptz, updated_at timestamptz, version int
) :storage;
INSERT INTO orders SELECT i, 0, md5(i::text)::uuid, i % 9973 / 7.0, words(i, 10), words(-i, 34), moment(i), moment(i), 1
FROM generate_series(1, :rows) i;
