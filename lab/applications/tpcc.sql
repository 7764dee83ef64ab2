-- TPC-C after revision 5.11 of its specification, with :size warehouses. It has the tables, keys, population and
-- five transactions in their mix, but one terminal and no waiting, so it gives no TPC-C result.
CREATE TABLE warehouse (
  w_id int NOT NULL, w_name varchar(10), w_street_1 varchar(20), w_street_2 varchar(20), w_city varchar(20),
  w_state char(2), w_zip char(9), w_tax numeric(4, 4), w_ytd numeric(12, 2)
) :storage;
CREATE TABLE district (
  d_w_id int NOT NULL, d_id int NOT NULL, d_name varchar(10), d_street_1 varchar(20), d_street_2 varchar(20),
  d_city varchar(20), d_state char(2), d_zip char(9), d_tax numeric(4, 4), d_ytd numeric(12, 2), d_next_o_id int
) :storage;
CREATE TABLE customer (
  c_w_id int NOT NULL, c_d_id int NOT NULL, c_id int NOT NULL, c_first varchar(16), c_middle char(2),
  c_last varchar(16), c_street_1 varchar(20), c_street_2 varchar(20), c_city varchar(20), c_state char(2),
  c_zip char(9), c_phone char(16), c_since timestamp, c_credit char(2), c_credit_lim numeric(12, 2),
  c_discount numeric(4, 4), c_balance numeric(12, 2), c_ytd_payment numeric(12, 2), c_payment_cnt int,
  c_delivery_cnt int, c_data varchar(500)
) :storage;
CREATE TABLE history (
  h_c_id int, h_c_d_id int, h_c_w_id int, h_d_id int, h_w_id int, h_date timestamp, h_amount numeric(6, 2),
  h_data varchar(24)
) :storage;
CREATE TABLE orders (
  o_w_id int NOT NULL, o_d_id int NOT NULL, o_id int NOT NULL, o_c_id int, o_entry_d timestamp, o_carrier_id int,
  o_ol_cnt int, o_all_local int
) :storage;
CREATE TABLE new_order (no_w_id int NOT NULL, no_d_id int NOT NULL, no_o_id int NOT NULL) :storage;
CREATE TABLE order_line (
  ol_w_id int NOT NULL, ol_d_id int NOT NULL, ol_o_id int NOT NULL, ol_number int NOT NULL, ol_i_id int,
  ol_supply_w_id int, ol_delivery_d timestamp, ol_quantity int, ol_amount numeric(6, 2), ol_dist_info char(24)
) :storage;
CREATE TABLE item (
  i_id int NOT NULL, i_im_id int, i_name varchar(24), i_price numeric(5, 2), i_data varchar(50)
) :storage;
CREATE TABLE stock (
  s_w_id int NOT NULL, s_i_id int NOT NULL, s_quantity int, s_dist_01 char(24), s_dist_02 char(24),
  s_dist_03 char(24), s_dist_04 char(24), s_dist_05 char(24), s_dist_06 char(24), s_dist_07 char(24),
  s_dist_08 char(24), s_dist_09 char(24), s_dist_10 char(24), s_ytd int, s_order_cnt int, s_remote_cnt int,
  s_data varchar(50)
) :storage;

CREATE FUNCTION skewed(spread int, shift int, low int, high int) RETURNS int LANGUAGE sql AS $$
  SELECT ((uniform(0, spread) | uniform(low, high)) + shift) % (high - low + 1) + low
$$;
CREATE FUNCTION last_name(number int) RETURNS text LANGUAGE sql AS $$
  SELECT part[number / 100 + 1] || part[number / 10 % 10 + 1] || part[number % 10 + 1]
  FROM (VALUES ('{BAR,OUGHT,ABLE,PRI,PRES,ESE,ANTI,CALLY,ATION,EING}'::text[])) syllables (part)
$$;
CREATE FUNCTION address_line() RETURNS text LANGUAGE sql AS $$ SELECT letters(uniform(10, 20)) $$;
CREATE FUNCTION zip() RETURNS text LANGUAGE sql AS $$ SELECT lpad(uniform(0, 9999)::text, 4, '0') || '11111' $$;
CREATE FUNCTION brand() RETURNS text LANGUAGE sql AS $$
  SELECT overlay(letters(uniform(26, 50)) PLACING CASE WHEN random() < 0.1 THEN 'ORIGINAL' ELSE '' END FROM uniform(1, 18))
$$;

INSERT INTO item
SELECT i, uniform(1, 10000), letters(uniform(14, 24)), uniform(100, 10000) / 100.0, brand() FROM generate_series(1, 100000) i;
INSERT INTO warehouse
SELECT w, letters(uniform(6, 10)), address_line(), address_line(), address_line(), letters(2), zip(),
       uniform(0, 2000) / 10000.0, 300000
FROM generate_series(1, :size) w;
INSERT INTO stock
SELECT n / 100000 + 1, n % 100000 + 1, uniform(10, 100), letters(24), letters(24), letters(24), letters(24), letters(24),
       letters(24), letters(24), letters(24), letters(24), letters(24), 0, 0, 0, brand()
FROM generate_series(0, :size * 100000 - 1) n;
INSERT INTO district
SELECT n / 10 + 1, n % 10 + 1, letters(uniform(6, 10)), address_line(), address_line(), address_line(), letters(2), zip(),
       uniform(0, 2000) / 10000.0, 30000, 3001
FROM generate_series(0, :size * 10 - 1) n;
INSERT INTO customer
SELECT n / 30000 + 1, n / 3000 % 10 + 1, n % 3000 + 1, letters(uniform(8, 16)), 'OE',
       last_name(CASE WHEN n % 3000 < 1000 THEN n % 3000 ELSE skewed(255, 157, 0, 999) END),
       address_line(), address_line(), address_line(), letters(2), zip(), lpad(floor(random() * 1e15)::bigint::text, 16, '0'),
       moment(0), CASE WHEN random() < 0.1 THEN 'BC' ELSE 'GC' END, 50000, uniform(0, 5000) / 10000.0, -10, 10, 1, 0,
       long_letters(uniform(300, 500))
FROM generate_series(0, :size * 30000 - 1) n;
INSERT INTO history SELECT c_id, c_d_id, c_w_id, c_d_id, c_w_id, moment(0), 10, letters(uniform(12, 24))
FROM (TABLE customer ORDER BY 1, 2, 3) in_order;
INSERT INTO orders
SELECT c_w_id, c_d_id, o_id, c_id, moment(0), CASE WHEN o_id < 2101 THEN uniform(1, 10) END, uniform(5, 15), 1
FROM (SELECT c_w_id, c_d_id, c_id, row_number() OVER (PARTITION BY c_w_id, c_d_id ORDER BY hashint4(c_id + 3000 * c_d_id)) AS o_id
      FROM customer ORDER BY 1, 2, 4) shuffled;
INSERT INTO order_line
SELECT o_w_id, o_d_id, o_id, line, uniform(1, 100000), o_w_id, CASE WHEN o_id < 2101 THEN o_entry_d END, 5,
       CASE WHEN o_id < 2101 THEN 0 ELSE uniform(1, 999999) / 100.0 END, letters(24)
FROM (TABLE orders ORDER BY 1, 2, 3) in_order, generate_series(1, o_ol_cnt) line;
INSERT INTO new_order SELECT o_w_id, o_d_id, o_id FROM orders WHERE o_id >= 2101;

ALTER TABLE warehouse ADD PRIMARY KEY (w_id);
ALTER TABLE item ADD PRIMARY KEY (i_id);
ALTER TABLE district ADD PRIMARY KEY (d_w_id, d_id), ADD FOREIGN KEY (d_w_id) REFERENCES warehouse;
ALTER TABLE customer ADD PRIMARY KEY (c_w_id, c_d_id, c_id), ADD FOREIGN KEY (c_w_id, c_d_id) REFERENCES district;
ALTER TABLE history ADD FOREIGN KEY (h_c_w_id, h_c_d_id, h_c_id) REFERENCES customer,
  ADD FOREIGN KEY (h_w_id, h_d_id) REFERENCES district;
ALTER TABLE orders ADD PRIMARY KEY (o_w_id, o_d_id, o_id), ADD FOREIGN KEY (o_w_id, o_d_id, o_c_id) REFERENCES customer;
ALTER TABLE new_order ADD PRIMARY KEY (no_w_id, no_d_id, no_o_id),
  ADD FOREIGN KEY (no_w_id, no_d_id, no_o_id) REFERENCES orders;
ALTER TABLE stock ADD PRIMARY KEY (s_w_id, s_i_id), ADD FOREIGN KEY (s_w_id) REFERENCES warehouse,
  ADD FOREIGN KEY (s_i_id) REFERENCES item;
ALTER TABLE order_line ADD PRIMARY KEY (ol_w_id, ol_d_id, ol_o_id, ol_number),
  ADD FOREIGN KEY (ol_w_id, ol_d_id, ol_o_id) REFERENCES orders, ADD FOREIGN KEY (ol_supply_w_id, ol_i_id) REFERENCES stock;
CREATE INDEX ON customer (c_w_id, c_d_id, c_last, c_first);
CREATE INDEX ON orders (o_w_id, o_d_id, o_c_id, o_id);

-- Another warehouse than `home` this often, if there is one.
CREATE FUNCTION warehouse_for(home int, remote float8) RETURNS int LANGUAGE sql AS $$
  SELECT CASE WHEN random() < remote THEN (home + uniform(0, greatest(count(*)::int - 2, 0))) % count(*)::int + 1 ELSE home END
  FROM warehouse
$$;

CREATE FUNCTION choose_customer(w int, d int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  name text := last_name(skewed(255, 223, 0, 999));
  namesakes int[];
BEGIN
  IF random() >= 0.6 THEN
    RETURN skewed(1023, 259, 1, 3000);
  END IF;
  namesakes := ARRAY(SELECT c_id FROM customer WHERE (c_w_id, c_d_id, c_last) = (w, d, name) ORDER BY c_first);
  RETURN namesakes[(cardinality(namesakes) + 1) / 2];
END $$;

-- False if an item does not exist, and the order must be rolled back.
CREATE FUNCTION enter_order(w int, d int, at timestamp) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
  c int := skewed(1023, 259, 1, 3000);
  suppliers int[] := ARRAY(SELECT warehouse_for(w, 0.01) FROM generate_series(1, uniform(5, 15)));
  mistyped bool := random() < 0.01;
  o int; i int; quantity int; price numeric; info text;
BEGIN
  PERFORM w_tax, c_discount, c_last, c_credit FROM warehouse, customer WHERE (w_id, c_w_id, c_d_id, c_id) = (w, w, d, c);
  UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE (d_w_id, d_id) = (w, d) RETURNING d_next_o_id - 1 INTO o;
  INSERT INTO orders VALUES (w, d, o, c, at, NULL, cardinality(suppliers), (w = ALL (suppliers))::int);
  INSERT INTO new_order VALUES (w, d, o);
  FOR line IN 1..cardinality(suppliers) LOOP
    i := CASE WHEN mistyped AND line = cardinality(suppliers) THEN 0 ELSE skewed(8191, 7911, 1, 100000) END;
    quantity := uniform(1, 10);
    SELECT i_price INTO price FROM item WHERE i_id = i;
    IF NOT FOUND THEN
      RETURN false;
    END IF;
    UPDATE stock SET s_quantity = s_quantity - quantity + CASE WHEN s_quantity >= quantity + 10 THEN 0 ELSE 91 END,
      s_ytd = s_ytd + quantity, s_order_cnt = s_order_cnt + 1, s_remote_cnt = s_remote_cnt + (s_w_id <> w)::int
    WHERE (s_w_id, s_i_id) = (suppliers[line], i)
    RETURNING (ARRAY[s_dist_01, s_dist_02, s_dist_03, s_dist_04, s_dist_05, s_dist_06, s_dist_07, s_dist_08, s_dist_09,
                     s_dist_10])[d] INTO info;
    INSERT INTO order_line VALUES (w, d, o, line, i, suppliers[line], NULL, quantity, quantity * price, info);
  END LOOP;
  RETURN true;
END $$;

CREATE FUNCTION pay(w int, d int, at timestamp) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  amount numeric(6, 2) := uniform(100, 500000) / 100.0;
  cw int := warehouse_for(w, 0.15);
  cd int := CASE WHEN cw = w THEN d ELSE uniform(1, 10) END;
  c int := choose_customer(cw, cd);
  names text;
BEGIN
  UPDATE warehouse SET w_ytd = w_ytd + amount WHERE w_id = w RETURNING w_name INTO names;
  UPDATE district SET d_ytd = d_ytd + amount WHERE (d_w_id, d_id) = (w, d) RETURNING names || '    ' || d_name INTO names;
  UPDATE customer SET c_balance = c_balance - amount, c_ytd_payment = c_ytd_payment + amount,
    c_payment_cnt = c_payment_cnt + 1,
    c_data = CASE WHEN c_credit = 'BC' THEN left(concat_ws(' ', c, cd, cw, d, w, amount, c_data), 500) ELSE c_data END
  WHERE (c_w_id, c_d_id, c_id) = (cw, cd, c);
  INSERT INTO history VALUES (c, cd, cw, d, w, at, amount, names);
END $$;

CREATE FUNCTION show_order(w int, d int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  c int := choose_customer(w, d);
  o int;
BEGIN
  PERFORM c_balance, c_first, c_middle, c_last FROM customer WHERE (c_w_id, c_d_id, c_id) = (w, d, c);
  SELECT o_id INTO o FROM orders WHERE (o_w_id, o_d_id, o_c_id) = (w, d, c) ORDER BY o_id DESC LIMIT 1;
  PERFORM ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d FROM order_line
  WHERE (ol_w_id, ol_d_id, ol_o_id) = (w, d, o);
END $$;

CREATE FUNCTION deliver(w int, at timestamp) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  carrier int := uniform(1, 10);
  o int; c int; total numeric;
BEGIN
  FOR d IN 1..10 LOOP
    SELECT no_o_id INTO o FROM new_order WHERE (no_w_id, no_d_id) = (w, d) ORDER BY no_o_id LIMIT 1;
    CONTINUE WHEN NOT FOUND;
    DELETE FROM new_order WHERE (no_w_id, no_d_id, no_o_id) = (w, d, o);
    UPDATE orders SET o_carrier_id = carrier WHERE (o_w_id, o_d_id, o_id) = (w, d, o) RETURNING o_c_id INTO c;
    WITH lines AS (UPDATE order_line SET ol_delivery_d = at WHERE (ol_w_id, ol_d_id, ol_o_id) = (w, d, o) RETURNING ol_amount)
    SELECT sum(ol_amount) INTO total FROM lines;
    UPDATE customer SET c_balance = c_balance + total, c_delivery_cnt = c_delivery_cnt + 1
    WHERE (c_w_id, c_d_id, c_id) = (w, d, c);
  END LOOP;
END $$;

CREATE FUNCTION count_low_stock(w int, d int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  threshold int := uniform(10, 20);
  next_order int := (SELECT d_next_o_id FROM district WHERE (d_w_id, d_id) = (w, d));
BEGIN
  RETURN (SELECT count(DISTINCT ol_i_id) FROM order_line
          WHERE (ol_w_id, ol_d_id) = (w, d) AND ol_o_id BETWEEN next_order - 20 AND next_order - 1
            AND (SELECT s_quantity FROM stock WHERE (s_w_id, s_i_id) = (w, ol_i_id)) < threshold);
END $$;

CREATE PROCEDURE transact(number int) LANGUAGE plpgsql AS $$
DECLARE
  w int := uniform(1, (SELECT count(*)::int FROM warehouse));
  d int := uniform(1, 10);
  card int := uniform(1, 100);
BEGIN
  CASE
    WHEN card <= 45 THEN IF NOT enter_order(w, d, moment(number)::timestamp) THEN ROLLBACK; END IF;
    WHEN card <= 88 THEN PERFORM pay(w, d, moment(number)::timestamp);
    WHEN card <= 92 THEN PERFORM show_order(w, d);
    WHEN card <= 96 THEN PERFORM deliver(w, moment(number)::timestamp);
    ELSE PERFORM count_low_stock(w, d);
  END CASE;
END $$;

-- The specification's consistency conditions that do not hold, by their numbers. Its eleventh holds only until
-- the first delivery.
CREATE VIEW violations AS
WITH of_orders AS (SELECT o_w_id, o_d_id, max(o_id) AS last, sum(o_ol_cnt) AS lines FROM orders GROUP BY 1, 2),
  of_new AS (SELECT no_w_id, no_d_id, min(no_o_id) AS first, max(no_o_id) AS last, count(*) FROM new_order GROUP BY 1, 2),
  of_lines AS (SELECT ol_w_id, ol_d_id, ol_o_id, count(*), count(ol_delivery_d) AS delivered,
                      coalesce(sum(ol_amount) FILTER (WHERE ol_delivery_d IS NOT NULL), 0) AS billed
               FROM order_line GROUP BY 1, 2, 3),
  placed AS (SELECT * FROM orders FULL JOIN of_lines ON (o_w_id, o_d_id, o_id) = (ol_w_id, ol_d_id, ol_o_id)),
  accounts AS (SELECT c_balance, c_ytd_payment, billed, paid FROM customer
               JOIN (SELECT o_w_id, o_d_id, o_c_id, sum(billed) AS billed FROM placed GROUP BY 1, 2, 3) bills
                 ON (c_w_id, c_d_id, c_id) = (o_w_id, o_d_id, o_c_id)
               JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) AS paid FROM history GROUP BY 1, 2, 3) payments
                 ON (c_w_id, c_d_id, c_id) = (h_c_w_id, h_c_d_id, h_c_id))
SELECT 1 FROM warehouse WHERE w_ytd <> (SELECT sum(d_ytd) FROM district WHERE d_w_id = w_id)
UNION SELECT 2 FROM district JOIN of_orders o ON (d_w_id, d_id) = (o_w_id, o_d_id)
  JOIN of_new n ON (d_w_id, d_id) = (no_w_id, no_d_id) WHERE d_next_o_id - 1 <> o.last OR o.last <> n.last
UNION SELECT 3 FROM of_new WHERE last - first + 1 <> count
UNION SELECT 4 FROM of_orders WHERE lines <> (SELECT sum(count) FROM of_lines WHERE (ol_w_id, ol_d_id) = (o_w_id, o_d_id))
UNION SELECT 5 FROM orders LEFT JOIN new_order ON (o_w_id, o_d_id, o_id) = (no_w_id, no_d_id, no_o_id)
  WHERE (o_carrier_id IS NULL) <> (no_o_id IS NOT NULL)
UNION SELECT 6 FROM placed WHERE o_ol_cnt IS DISTINCT FROM count
UNION SELECT 7 FROM placed WHERE delivered <> CASE WHEN o_carrier_id IS NULL THEN 0 ELSE count END
UNION SELECT 8 FROM warehouse WHERE w_ytd <> (SELECT sum(h_amount) FROM history WHERE h_w_id = w_id)
UNION SELECT 9 FROM district WHERE d_ytd <> (SELECT sum(h_amount) FROM history WHERE (h_w_id, h_d_id) = (d_w_id, d_id))
UNION SELECT 10 FROM accounts WHERE c_balance <> billed - paid
UNION SELECT 12 FROM accounts WHERE c_balance + c_ytd_payment <> billed;
