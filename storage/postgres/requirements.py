"""What Handrail needs of a server and of its role there. These checks only read, and each error gives the fix."""

import psycopg

from handrail.storage import migrations
from handrail.storage.errors import StorageError
from handrail.storage.postgres import schema
from handrail.storage.postgres.session import Session, unreachable

CONNECTIONS = 6
"""A writer, two readers, a listener, the lock, and one at a time for files."""

_ROLE = """
SELECT quote_ident(current_user), quote_ident(current_schema()), has_schema_privilege(current_schema(), 'CREATE'),
    pg_is_in_recovery(), current_setting('transaction_read_only') = 'on',
    CASE WHEN NOT rolsuper THEN least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1)) END
FROM pg_roles, pg_database WHERE rolname = session_user AND datname = current_database()
"""
_TABLES = """
SELECT relname, quote_ident(pg_get_userbyid(relowner)), pg_has_role(relowner, 'USAGE'),
    (SELECT bool_and(has_table_privilege(pg_class.oid, each)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) each)
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE nspname = current_schema() AND relkind = 'r' ORDER BY relname
"""


def require_own_sessions(conninfo: str) -> None:
    """Locks, notifications and prepared statements all need a connection to keep one server process to itself.

    A pooler lends out either the process that was freed last, which both connections then get, or the next in turn,
    which changes between two statements. This sets nothing, since other programs may be lent the same processes.
    """
    try:
        with (
            psycopg.connect(conninfo, autocommit=True, prepare_threshold=None) as one,
            psycopg.connect(conninfo, autocommit=True, prepare_threshold=None) as other,
        ):
            seen = {
                (each is one, each.execute("SELECT pg_backend_pid()").fetchone()) for each in (one, other, other) * 3
            }
    except psycopg.Error as error:
        raise unreachable(error) from None
    if len(seen) != 2 or len({process for _, process in seen}) != 2:
        raise StorageError(
            "it is behind a pooler, such as PgBouncer, in transaction or statement mode. That loses the locks which "
            "keep two processes from running the same steps. Connect to PostgreSQL directly, or set pool_mode = session"
        )


def require_rights(session: Session) -> None:
    [(role, its_schema, may_create, is_standby, is_read_only, most_connections)] = session.execute(_ROLE).rows
    if is_standby:
        raise StorageError("its server is a read-only standby. Connect to the primary")
    if is_read_only:
        raise StorageError(f"it is read-only. Turn off default_transaction_read_only for it and for the role {role}")
    if most_connections is not None and most_connections < CONNECTIONS:
        raise StorageError(
            f"the role {role} may open {most_connections} connections to it, and each process needs {CONNECTIONS}. "
            "Raise the CONNECTION LIMIT of the role or the database"
        )
    grant = f"As the database's owner, run: GRANT USAGE, CREATE ON SCHEMA {its_schema or 'public'} TO {role}"
    if its_schema is None:
        raise StorageError(f"the role {role} has no rights on any schema in its search_path. {grant}")
    tables = session.execute(_TABLES).rows
    if any(name == "handrail_format" for name, *_ in tables):
        for name, owner, _, may_write in tables:
            if not may_write:
                raise StorageError(
                    f"the role {role} lacks permission to read and write the table {name}. Connect as {owner}, or have "
                    f"it run: GRANT ALL ON ALL TABLES IN SCHEMA {its_schema} TO {role}"
                )
    if not migrations.after(schema.applied(session) or 0):
        return
    if not may_create:
        raise StorageError(f"the role {role} lacks permission to create tables in the schema {its_schema}. {grant}")
    for name, owner, is_owner, _ in tables:
        if not is_owner:
            raise StorageError(
                f"its tables must be migrated, and the role {role} does not own {name}. "
                f"Connect as {owner}, or as a superuser run: GRANT {owner} TO {role}"
            )
