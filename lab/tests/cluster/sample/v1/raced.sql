-- The last stored change. A checkpoint began during its delta, so the row was restated.
UPDATE sample SET counter = 2 WHERE id = 326;
