"""The database engine, ORM models and migrations."""
