-- A schema as an ORM makes it, with :size thousand users: random UUIDs as keys, an index for each foreign key and
-- for each `updated_at`, which every save sets, and GIN on a jsonb.
CREATE FUNCTION key(kind text, number int) RETURNS uuid IMMUTABLE LANGUAGE sql AS $$ SELECT md5(kind || number)::uuid $$;
CREATE TABLE users (
  id uuid PRIMARY KEY, email text UNIQUE, name text, sign_ins int, comments_count int, created_at timestamptz,
  updated_at timestamptz
) :storage;
CREATE TABLE articles (
  id uuid PRIMARY KEY, user_id uuid REFERENCES users, title text, body text, state text, properties jsonb,
  comments_count int, created_at timestamptz, updated_at timestamptz
) :storage;
CREATE TABLE comments (
  id uuid PRIMARY KEY, article_id uuid REFERENCES articles, user_id uuid REFERENCES users, body text,
  created_at timestamptz, updated_at timestamptz
) :storage;
CREATE FUNCTION any_user() RETURNS uuid LANGUAGE sql AS $$ SELECT key('user', uniform(1, :size * 1000)) $$;
CREATE FUNCTION any_article() RETURNS uuid LANGUAGE sql AS $$ SELECT key('article', uniform(1, :size * 2000)) $$;
CREATE FUNCTION properties() RETURNS jsonb LANGUAGE sql AS $$
  SELECT jsonb_build_object('topic', words(uniform(1, 200), 1), 'language', words(uniform(1, 5), 1), 'rating', uniform(1, 5))
$$;

INSERT INTO users
SELECT key('user', n), letters(12) || '@example.org', words(n, 2), 0, 0, moment(-n), moment(-n)
FROM generate_series(1, :size * 1000) n;
INSERT INTO articles
SELECT key('article', n), any_user(), words(n, 5), words(-n, 60), 'published', properties(), 0, moment(-n), moment(-n)
FROM generate_series(1, :size * 2000) n;
CREATE INDEX ON users (updated_at);
CREATE INDEX ON articles (updated_at);
CREATE INDEX ON articles (user_id);
CREATE INDEX ON articles USING gin (properties);
CREATE INDEX ON comments (updated_at);
CREATE INDEX ON comments (article_id);
CREATE INDEX ON comments (user_id);

CREATE PROCEDURE transact(number int) LANGUAGE plpgsql AS $$
DECLARE
  card int := uniform(1, 100);
  author uuid := any_user();
  article uuid := any_article();
BEGIN
  CASE
    WHEN card <= 35 THEN
      UPDATE users SET sign_ins = sign_ins + 1, updated_at = moment(number) WHERE id = author;
    WHEN card <= 65 THEN
      INSERT INTO comments VALUES (key('comment', number), article, author, words(number, 20), moment(number), moment(number));
      UPDATE articles SET comments_count = comments_count + 1, updated_at = moment(number) WHERE id = article;
      UPDATE users SET comments_count = comments_count + 1 WHERE id = author;
    WHEN card <= 90 THEN
      UPDATE articles SET properties = jsonb_set(properties, '{rating}', to_jsonb(uniform(1, 5))), updated_at = moment(number)
      WHERE id = article;
    ELSE
      INSERT INTO articles VALUES (key('draft', number), author, words(number, 5), words(number, 60), 'draft', properties(), 0,
                                   moment(number), moment(number));
  END CASE;
END $$;

CREATE VIEW violations AS
SELECT 1 WHERE (SELECT count(*) FROM comments) <> (SELECT sum(comments_count) FROM articles)
UNION SELECT 2 WHERE (SELECT count(*) FROM comments) <> (SELECT sum(comments_count) FROM users);
