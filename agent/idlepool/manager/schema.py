"""The manager's database, as numbered migrations."""

MIGRATIONS = (
    """
    CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE records (kind TEXT, name TEXT, record BLOB NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID;
    CREATE TABLE invites (
        secret_hash TEXT PRIMARY KEY, role TEXT NOT NULL, user TEXT NOT NULL,
        uses_left INTEGER NOT NULL, expires REAL NOT NULL, revoked INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE TABLE enrolments (
        id TEXT PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL, home TEXT NOT NULL,
        token_hash TEXT NOT NULL UNIQUE, revoked INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE reservations (cluster INTEGER PRIMARY KEY, home TEXT NOT NULL, key TEXT NOT NULL, UNIQUE (home, key));
    CREATE TABLE clusters (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, record BLOB NOT NULL, dag INTEGER);
    CREATE INDEX clusters_by_dag ON clusters (dag) WHERE dag IS NOT NULL;
    CREATE TABLE jobs (cluster INTEGER NOT NULL, proc INTEGER NOT NULL, record BLOB, UNIQUE (cluster, proc));
    CREATE TABLE sweeps (cluster INTEGER PRIMARY KEY, names BLOB NOT NULL, lines BLOB NOT NULL);
    CREATE TABLE history (
        position INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, proc INTEGER NOT NULL, record BLOB NOT NULL,
        UNIQUE (cluster, proc)
    );
    CREATE TABLE events (
        cursor INTEGER PRIMARY KEY AUTOINCREMENT, home TEXT NOT NULL, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
        number INTEGER NOT NULL, at REAL NOT NULL, event BLOB NOT NULL, outputs BLOB, UNIQUE (cluster, proc, number)
    );
    CREATE INDEX events_by_home ON events (home, cursor);
    CREATE TABLE file_grants (
        sha256 TEXT, user TEXT, last_used REAL NOT NULL, content BLOB, PRIMARY KEY (sha256, user)
    ) WITHOUT ROWID
    """,
    """
    ALTER TABLE invites ADD COLUMN ends REAL;
    ALTER TABLE enrolments ADD COLUMN ends REAL;
    ALTER TABLE enrolments ADD COLUMN shown_out INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX enrolments_by_end ON enrolments (ends) WHERE NOT (revoked OR shown_out);
    CREATE TABLE address_lists (network TEXT, list TEXT, PRIMARY KEY (network, list)) WITHOUT ROWID;
    CREATE TABLE audit_deeds (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, last_at REAL NOT NULL, times INTEGER NOT NULL,
        who TEXT NOT NULL, member TEXT NOT NULL, address TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL
    );
    CREATE TABLE audit_counts (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, last_at REAL NOT NULL, times INTEGER NOT NULL,
        who TEXT NOT NULL, member TEXT NOT NULL, address TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL
    );
    CREATE INDEX audit_counts_by_caller ON audit_counts (address, member, at);
    CREATE TABLE file_senders (sha256 TEXT, sender TEXT, PRIMARY KEY (sha256, sender)) WITHOUT ROWID
    """,
    """
    CREATE TABLE trend_steps (
        width INTEGER, start INTEGER, written INTEGER NOT NULL, seconds REAL NOT NULL,
        with_owners REAL NOT NULL, free REAL NOT NULL, working REAL NOT NULL, withheld REAL NOT NULL,
        waiting_jobs REAL NOT NULL, given INTEGER NOT NULL, kept INTEGER NOT NULL, lost INTEGER NOT NULL,
        finished INTEGER NOT NULL, evictions INTEGER NOT NULL, PRIMARY KEY (width, start)
    ) WITHOUT ROWID;
    CREATE TABLE trend_users (
        width INTEGER, start INTEGER, user TEXT, priority REAL, given INTEGER NOT NULL, kept INTEGER NOT NULL,
        lost INTEGER NOT NULL, finished INTEGER NOT NULL, evictions INTEGER NOT NULL, PRIMARY KEY (width, start, user)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE browsers (
        secret_hash TEXT PRIMARY KEY, kind TEXT NOT NULL, member TEXT NOT NULL, expires REAL NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE batches (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, ended INTEGER UNIQUE, record BLOB NOT NULL);
    CREATE INDEX batches_by_owner ON batches (owner, ended);
    CREATE TABLE batch_clusters (cluster INTEGER PRIMARY KEY, batch INTEGER NOT NULL);
    CREATE INDEX clusters_by_batch ON batch_clusters (batch, cluster);
    CREATE TABLE mishaps (
        batch INTEGER, state TEXT, cluster INTEGER, proc INTEGER, PRIMARY KEY (batch, state, cluster, proc)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE machine_groups (name TEXT PRIMARY KEY, policy TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE removals (user TEXT PRIMARY KEY) WITHOUT ROWID;
    ALTER TABLE invites ADD COLUMN machine_group TEXT NOT NULL DEFAULT '';
    ALTER TABLE enrolments ADD COLUMN machine_group TEXT NOT NULL DEFAULT '';
    ALTER TABLE enrolments ADD COLUMN host TEXT NOT NULL DEFAULT '';
    ALTER TABLE enrolments ADD COLUMN seen_on TEXT NOT NULL DEFAULT '';
    ALTER TABLE enrolments ADD COLUMN version TEXT NOT NULL DEFAULT '';
    ALTER TABLE enrolments ADD COLUMN forgotten INTEGER NOT NULL DEFAULT 0
    """,
)
