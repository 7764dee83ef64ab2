//! Throwaway PostgreSQL clusters for tests, the demo and the benchmark.
