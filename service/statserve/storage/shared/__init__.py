"""A registry that many servers share: PostgreSQL and an object store. It needs the `postgres` extra."""
