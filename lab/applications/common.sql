-- What the applications share. They take all their chance from random(), so a seed repeats a run.
CREATE FUNCTION uniform(low int, high int) RETURNS int LANGUAGE sql AS $$
  SELECT low + floor(random() * (high - low + 1))::int
$$;
-- Up to 76 characters that do not compress.
CREATE FUNCTION letters(len int) RETURNS text LANGUAGE sql AS $$
  SELECT left(encode(sha512(float8send(random())), 'base64'), len)
$$;
CREATE FUNCTION long_letters(len int) RETURNS text LANGUAGE sql AS $$
  SELECT left(string_agg(letters(76), ''), len) FROM generate_series(0, len / 76)
$$;
