"""Tests of the jobs in examples/jobs."""
