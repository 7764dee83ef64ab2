//! Short forms of the queries that tests make.

use postgres::error::DbError;
use postgres::types::FromSqlOwned;
use postgres::{Client, SimpleQueryMessage};

/// Queries on a [`Client`] that panic with the statement and the server's message when they fail.
pub trait Sql {
    /// Runs statements. Several in one string form one transaction, so send `VACUUM` alone.
    fn run(&mut self, sql: &str);

    /// The single value that a query returns.
    fn value<T: FromSqlOwned>(&mut self, sql: &str) -> T;

    /// The first column of every row.
    fn column<T: FromSqlOwned>(&mut self, sql: &str) -> Vec<T>;

    /// Every row as text, the way `psql -At` prints it: columns joined by `|`, and NULL empty.
    fn lines(&mut self, sql: &str) -> Vec<String>;

    /// The server's error for a statement that must fail.
    fn error(&mut self, sql: &str) -> DbError;
}

impl Sql for Client {
    #[track_caller]
    fn run(&mut self, sql: &str) {
        expect(sql, self.batch_execute(sql));
    }

    #[track_caller]
    fn value<T: FromSqlOwned>(&mut self, sql: &str) -> T {
        expect(sql, self.query_one(sql, &[]).and_then(|row| row.try_get(0)))
    }

    #[track_caller]
    fn column<T: FromSqlOwned>(&mut self, sql: &str) -> Vec<T> {
        expect(sql, self.query(sql, &[]).and_then(|rows| rows.iter().map(|row| row.try_get(0)).collect()))
    }

    #[track_caller]
    fn lines(&mut self, sql: &str) -> Vec<String> {
        let line = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or_default()).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        expect(sql, self.simple_query(sql)).iter().filter_map(line).collect()
    }

    #[track_caller]
    fn error(&mut self, sql: &str) -> DbError {
        let Err(error) = self.batch_execute(sql) else { panic!("{sql}\nsucceeded, but had to fail") };
        let Some(from_server) = error.as_db_error() else { panic!("{sql}\n{}", describe(&error)) };
        from_server.clone()
    }
}

/// An error with its SQLSTATE and the server's message, which its `Display` leaves out.
pub fn describe(error: &postgres::Error) -> String {
    match error.as_db_error() {
        Some(from_server) => format!("[{}] {from_server}", from_server.code().code()),
        None => format!("{error:?}"),
    }
}

#[track_caller]
fn expect<T>(sql: &str, result: Result<T, postgres::Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{sql}\n{}", describe(&error)),
    }
}
