"""The `pvdx` command and the Ray jobs behind it."""
