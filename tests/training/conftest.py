from tests.cli.in_process import shell  # noqa: F401
