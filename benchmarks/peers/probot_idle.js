// Probot checks the signature and parses the payload; the app does nothing with it.
import { run } from "probot";

await run((app) => {
  app.on("pull_request", async () => {});
});
