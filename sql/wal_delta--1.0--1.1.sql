\echo Use "ALTER EXTENSION wal_delta UPDATE" to load this file. \quit
