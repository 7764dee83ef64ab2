-- A job queue with :size thousand jobs waiting. Three transactions add a job, claim one with SKIP LOCKED, and
-- finish it. A finished job is kept for a while, as queues do, and one in twenty is tried again.
CREATE TABLE jobs (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, queue text, state text, priority int, attempts int, arguments jsonb,
  scheduled_at timestamptz, attempted_at timestamptz, finished_at timestamptz
) :storage;
CREATE INDEX ON jobs (queue, priority, scheduled_at, id) WHERE state = 'available';
CREATE INDEX ON jobs (attempted_at) WHERE state = 'running';
CREATE INDEX ON jobs (finished_at) WHERE state = 'done';

CREATE FUNCTION enqueue(number int) RETURNS void LANGUAGE sql AS $$
  INSERT INTO jobs (queue, state, priority, attempts, arguments, scheduled_at)
  VALUES ('default', 'available', uniform(0, 3), 0, document(number, 6), moment(number))
$$;
SELECT count(enqueue(-n)) FROM generate_series(1, :size * 1000) n;

CREATE PROCEDURE transact(number int) LANGUAGE plpgsql AS $$
DECLARE
  failed bool := random() < 0.05;
BEGIN
  CASE number % 3
    WHEN 0 THEN
      PERFORM enqueue(number);
    WHEN 1 THEN
      UPDATE jobs SET state = 'running', attempts = attempts + 1, attempted_at = moment(number)
      WHERE id = (SELECT id FROM jobs WHERE queue = 'default' AND state = 'available' ORDER BY priority, scheduled_at, id
                  LIMIT 1 FOR UPDATE SKIP LOCKED);
    ELSE
      UPDATE jobs SET state = CASE WHEN failed THEN 'available' ELSE 'done' END,
        scheduled_at = CASE WHEN failed THEN moment(number) ELSE scheduled_at END,
        finished_at = CASE WHEN NOT failed THEN moment(number) END
      WHERE state = 'running';
      DELETE FROM jobs WHERE state = 'done' AND finished_at < moment(number - 3000);
  END CASE;
END $$;

CREATE VIEW violations AS
SELECT 1 FROM jobs WHERE (state = 'done') <> (finished_at IS NOT NULL) OR state <> 'available' AND attempts = 0
UNION SELECT 2 FROM jobs WHERE state = 'running' HAVING count(*) > 1;
