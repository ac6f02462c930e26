-- The tables that SSSF users' queries and viewers expect.
CREATE TABLE IF NOT EXISTS sessions (
    adw_id TEXT PRIMARY KEY, adw_name TEXT, request TEXT, status TEXT, engineer TEXT, started_at TEXT, ended_at TEXT,
    total_tokens INTEGER DEFAULT 0, total_cost REAL DEFAULT 0, archived INTEGER DEFAULT 0
);
CREATE TABLE IF NOT EXISTS phases (
    phase_id TEXT PRIMARY KEY, adw_id TEXT, seq INTEGER, name TEXT, kind TEXT, owner TEXT, description TEXT,
    status TEXT, attempt INTEGER DEFAULT 0, retries INTEGER DEFAULT 0, error TEXT, started_at TEXT, ended_at TEXT
);
CREATE TABLE IF NOT EXISTS events (
    event_id TEXT PRIMARY KEY, adw_id TEXT, phase_id TEXT, parent_id TEXT, type TEXT, name TEXT, payload_json TEXT,
    tokens INTEGER, started_at TEXT, ended_at TEXT
);
CREATE TABLE IF NOT EXISTS envelopes (
    envelope_id TEXT PRIMARY KEY, adw_id TEXT, phase_id TEXT, agent TEXT, output_type TEXT, payload_json TEXT,
    valid INTEGER, attempt INTEGER, created_at TEXT
);
CREATE TABLE IF NOT EXISTS gate_results (
    id INTEGER PRIMARY KEY AUTOINCREMENT, adw_id TEXT, phase_id TEXT, attempt INTEGER, gate TEXT, passed INTEGER,
    violations_json TEXT, checks_json TEXT, created_at TEXT
);
CREATE TABLE IF NOT EXISTS processes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, adw_id TEXT, kind TEXT, name TEXT, pid INTEGER, command TEXT,
    started_at TEXT, ended_at TEXT
);
CREATE TABLE IF NOT EXISTS agent_sessions (
    adw_id TEXT, agent TEXT, coding_agent TEXT, model TEXT, color TEXT, session_id TEXT, context_tokens INTEGER,
    context_window INTEGER, created_at TEXT, last_used_at TEXT, PRIMARY KEY (adw_id, agent)
);
