"""The `hdgist` command."""
