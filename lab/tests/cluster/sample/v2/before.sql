-- Follows version 1's script. The table `converted` is still heap.
VACUUM FREEZE converted;

-- Rows that were folded before the checkpoint.
UPDATE sample SET counter = -1 WHERE id IN (25, 100);
VACUUM (FREEZE, TRUNCATE off) sample;
