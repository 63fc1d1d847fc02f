"""Tests of what plugin authors get. `test_plugins` in dev.sh runs them, with the tools on PATH."""
