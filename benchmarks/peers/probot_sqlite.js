// Stores each delivery and its head move in one synced transaction before answering.
import Database from "better-sqlite3";
import { run } from "probot";

const db = new Database(process.env.DATABASE);
db.pragma("journal_mode = WAL");
db.pragma("synchronous = FULL");
db.exec(`
  CREATE TABLE deliveries (id TEXT PRIMARY KEY, event TEXT, received_at INTEGER, payload TEXT);
  CREATE TABLE head_moves (repository_id INTEGER, number INTEGER, old TEXT, new TEXT, at TEXT);
`);
const addDelivery = db.prepare("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?)");
const addMove = db.prepare("INSERT INTO head_moves VALUES (?, ?, ?, ?, ?)");

const record = db.transaction(({ id, name, payload }) => {
  const isNew = addDelivery.run(id, name, Date.now(), JSON.stringify(payload)).changes > 0;
  if (isNew && payload.action === "synchronize") {
    const { repository, number, before, after, pull_request: pull } = payload;
    addMove.run(repository.id, number, before, after, pull.updated_at);
  }
});

await run((app) => {
  app.on("pull_request", async (context) => record(context));
});
