-- Follows version 1's script. A pin keeps the first page of `converted` in heap form, and the second is adopted.
UPDATE converted SET key = 0 WHERE id = 1;
UPDATE converted SET counter = 1 WHERE id IN (2, 30);
SELECT id FROM converted WHERE id = 3 FOR UPDATE;
DELETE FROM converted WHERE id = 4;
INSERT INTO converted VALUES (37, -1, 0);
UPDATE converted SET key = 1 WHERE id IN (6, 32);

-- Borrowed rows that are not yet folded.
UPDATE sample SET counter = 9 WHERE id IN (26, 101);
