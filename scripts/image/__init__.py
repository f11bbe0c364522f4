"""A Dockerfile without Docker: `recipe` reads it and its context, and `sandbox` runs its steps."""
