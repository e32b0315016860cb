"""Finding and reading checkpoints, adapters and tool files."""
