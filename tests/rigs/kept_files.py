"""A folder of homes as text that can be read in a diff and laid out anywhere, and back again.

A database becomes an SQL dump, and any other binary file becomes hex. `ROOT` stands for the folder itself.
"""

import ast
import sqlite3
import zlib
from contextlib import closing, suppress

import msgspec

ROOT = "/ROOT"


def keep(path, target, disguise):
    """`disguise` takes out of a text whatever is particular to this machine and this run."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".sqlite":
        target.with_suffix(".sql").write_text(disguise("\n".join(_dump(path)) + "\n"))
    elif (text := _as_text(path.read_bytes())) is None:
        target.with_name(f"{target.name}.hex").write_text(path.read_bytes().hex() + "\n")
    else:
        target.write_text(disguise(text))


def lay_out(kept, root):
    for path in (path for path in kept.rglob("*") if path.is_file()):
        target, text = root / path.relative_to(kept), path.read_text().replace(ROOT, str(root))
        for folder in reversed(target.parents):
            folder.mkdir(mode=0o700, exist_ok=True)
        if path.suffix == ".sql":
            with closing(sqlite3.connect(target := target.with_suffix(".sqlite"))) as database:
                database.create_function("msgpack", 1, lambda text: msgspec.msgpack.encode(ast.literal_eval(text)))
                database.create_function("zlib", 1, zlib.compress)
                database.executescript(text)
        elif path.suffix == ".hex":
            (target := target.with_suffix("")).write_bytes(bytes.fromhex(text))
        else:
            target.write_text(text)
        target.chmod(0o700 if target.suffix == ".sh" else 0o600)


def _dump(path):
    with closing(sqlite3.connect(path)) as database:
        for pragma in ("journal_mode", "user_version"):
            yield f"PRAGMA {pragma} = {database.execute(f'PRAGMA {pragma}').fetchone()[0]};"
        yield "BEGIN;"
        schema = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
        yield from (f"{sql};" for _, name, sql in schema if not name.startswith("sqlite_"))
        tables = sorted((name for kind, name, _ in schema if kind == "table"), key=lambda name: "sqlite_" in name)
        for table in tables:
            if table == "sqlite_sequence":
                yield "DELETE FROM sqlite_sequence;"
            for row in database.execute(f"SELECT * FROM {table}"):
                yield f"INSERT INTO {table} VALUES ({', '.join(map(_literal, row))});"
        yield "COMMIT;"


def _literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if not isinstance(value, bytes):
        return "NULL" if value is None else repr(value)
    if (text := _as_text(value)) is not None:
        return f"CAST({_literal(text)} AS BLOB)"
    with suppress(zlib.error):
        return f"zlib({_literal(zlib.decompress(value))})"
    return f"msgpack({_literal(repr(msgspec.msgpack.decode(value)))})"


def _as_text(content):
    with suppress(UnicodeDecodeError):
        return text if (text := content.decode()).replace("\n", "").replace("\t", "").isprintable() else None
    return None
