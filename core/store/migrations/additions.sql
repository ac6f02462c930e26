-- One row for each changed path of a phase. `path` is fit to show, and `raw_path` has its bytes.
-- `event_id` names the permission_breach event, for a path that broke the boundary.
CREATE TABLE IF NOT EXISTS changes (
    adw_id TEXT, phase_id TEXT, event_id TEXT, path TEXT, raw_path BLOB, in_copy INTEGER DEFAULT 0,
    change TEXT DEFAULT '', rule TEXT DEFAULT '', reason TEXT DEFAULT '', outcome TEXT,
    discarded_work INTEGER DEFAULT 0, note TEXT DEFAULT '', added INTEGER, removed INTEGER, diff BLOB DEFAULT x'',
    tool_call TEXT DEFAULT '', decided_by TEXT DEFAULT '', at TEXT
);
CREATE TABLE IF NOT EXISTS breaches (
    id INTEGER PRIMARY KEY, event_id TEXT UNIQUE, adw_id TEXT, phase_id TEXT, phase TEXT, agent TEXT, at TEXT
);
CREATE VIRTUAL TABLE IF NOT EXISTS breach_search USING fts5(text);
CREATE TABLE IF NOT EXISTS decisions (adw_id TEXT, phase_id TEXT, action TEXT, path TEXT, actor TEXT, at TEXT);
CREATE INDEX IF NOT EXISTS changes_by_phase ON changes (phase_id, raw_path);
CREATE INDEX IF NOT EXISTS changes_by_path ON changes (path);
CREATE INDEX IF NOT EXISTS changes_by_breach ON changes (event_id, path, rule, outcome) WHERE event_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS breaches_by_time ON breaches (at);
CREATE INDEX IF NOT EXISTS decisions_by_phase ON decisions (phase_id);
CREATE INDEX IF NOT EXISTS sessions_by_time ON sessions (started_at);
CREATE INDEX IF NOT EXISTS phases_by_run ON phases (adw_id);
CREATE INDEX IF NOT EXISTS events_by_phase ON events (adw_id, phase_id, type);
