# shellcheck shell=bash
# Sourced by ./dev: lints and tests for the jobs in examples/jobs.

lint_jobs() {
    shellcheck tests/jobs/dev.sh examples/jobs/*.sh
    mypy --package jobs
}

test_jobs() (
    [[ -x ${HOWDAH_BIN:-} ]] || die "HOWDAH_BIN must name a built howdah"
    use_plugin_tools
    HOWDAH_BIN=$HOWDAH_BIN PYTHONPATH=tests python3 -m unittest jobs.test_jobs
)
