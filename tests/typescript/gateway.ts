// Every call of the API, as a gateway would make it. This is compiled, never run.
import createClient from "openapi-fetch";
import type { components, paths } from "./hookstate.js";

type Event = components["schemas"]["EventView"];

const api = createClient<paths>({ baseUrl: "http://127.0.0.1:8080" });
const web = { owner: "acme", name: "web" };
const blue = { name: "blue" };

export async function follow(): Promise<void> {
  const start = await api.GET("/v1/events", { params: { query: { cursor: "now" } } });
  await api.GET("/v1/events", { params: { query: { since: "7d", repository: "acme/web" } } });
  let cursor: string = start.data!.pagination.cursor;
  for (;;) {
    const query = { cursor, wait: 30 };
    const { data, error } = await api.GET("/v1/events", { params: { query } });
    if (error) throw new Error(`${error.error.code}: ${error.error.message}`);
    data.data.forEach(describe);
    cursor = data.pagination.cursor;
  }
}

function describe(event: Event): string {
  switch (event.type) {
    case "conflict.detected":
    case "conflict.released":
      return event.data.conflictingFiles.join();
    case "ruleset.edited":
      return `${event.actor?.login}: ${event.data.after.enforcement}`;
    case "pull_request.head_moved":
      return event.data.before.slice(0, 7);
    case "pull_request.opened":
      // @ts-expect-error: nothing came before.
      return event.data.before;
    case "protection.changed":
      return event.data.before.pullRequest;
    case "installation.permissions_changed":
      return event.data.after["contents"];
    default:
      return event.id;
  }
}

export async function conflicts(id: string): Promise<string | undefined> {
  await api.GET("/v1/conflict-triggers");
  await api.GET("/v1/conflict-triggers", {
    params: { query: { state: "all", repository: "acme/web", pullRequest: 1, limit: 10 } },
  });
  await api.GET("/v1/conflict-triggers/{id}", { params: { path: { id } } });
  await api.GET("/v1/conflict-triggers", { params: { query: { claimed: false, author: "me" } } });
  await api.POST("/v1/conflict-triggers/{id}/verify", { params: { path: { id } } });
  const verified = await api.POST("/v1/conflict-triggers/{id}/verify", {
    params: { path: { id }, query: { require: "contents:write" } },
  });
  return verified.data?.data.authority.reason ?? verified.error?.error.endReason ?? undefined;
}

export async function build(id: string, holder: string): Promise<number> {
  const path = { id };
  await api.POST("/v1/conflict-triggers/{id}/claim", { params: { path }, body: { holder } });
  const claimed = await api.POST("/v1/conflict-triggers/{id}/claim", {
    params: { path },
    body: { holder, seconds: 600, require: "contents:write" },
  });
  // @ts-expect-error: the holder is required.
  await api.DELETE("/v1/conflict-triggers/{id}/claim", { params: { path } });
  await api.DELETE("/v1/conflict-triggers/{id}/claim", { params: { path, query: { holder } } });
  return claimed.data ? claimed.data.data.claim.attempt : 0;
}

export async function repositories(): Promise<void> {
  const pull = { path: { ...web, number: 1 } };
  await api.GET("/v1/repositories/access");
  await api.GET("/v1/repositories/{owner}/{name}/access", {
    params: { path: web, query: { require: "contents:write" } },
  });
  await api.GET("/v1/repositories/{owner}/{name}/pulls", { params: { path: web } });
  await api.GET("/v1/repositories/{owner}/{name}/pulls/{number}", { params: pull });
  await api.GET("/v1/repositories/{owner}/{name}/pulls/{number}/head-moves", { params: pull });
  await api.GET("/v1/repositories/access", {
    params: { query: { status: ["warn", "fail"], finding: ["permission_pending"] } },
  });
  await api.GET("/v1/repositories/{owner}/{name}/files/{path}", {
    params: { path: { ...web, path: ".outerlayer/policy.yaml" } },
  });
  await api.GET("/v1/repositories/{owner}/{name}/control-plane", { params: { path: web } });
  await api.GET("/v1/rulesets", { params: { query: { repository: "acme/web" } } });
  await api.GET("/v1/rulesets/{id}", { params: { path: { id: 1 } } });
  await api.GET("/v1/installations");
  await api.GET("/v1/installations/{id}", { params: { path: { id: 1 } } });
  await api.GET("/v1/app");
}

export async function runs(id: string): Promise<void> {
  await api.POST("/v1/reconcile-runs", { body: { job: "pulls" } });
  await api.POST("/v1/reconcile-runs", { body: { job: "protection", repository: "acme/web" } });
  // @ts-expect-error: the job is required.
  await api.POST("/v1/reconcile-runs", { body: {} });
  await api.GET("/v1/reconcile-runs");
  await api.GET("/v1/reconcile-runs/{id}", { params: { path: { id } } });
}

export async function tenants(): Promise<void> {
  const params = { path: blue };
  await api.GET("/v1/factories");
  await api.GET("/v1/factories/{name}", { params });
  await api.PUT("/v1/factories/{name}", { params, body: {} });
  await api.PUT("/v1/factories/{name}", { params, body: { resolveConflicts: true } });
  await api.PUT("/v1/factories/{name}", { params, body: { controlPlane: "acme/control" } });
  const made = await api.POST("/v1/factories/{name}/keys", { params, body: { name: "gateway" } });
  await api.GET("/v1/factories/{name}/keys", { params });
  await api.DELETE("/v1/factories/{name}/keys/{id}", {
    params: { path: { ...blue, id: made.data!.data.id } },
  });
  await api.DELETE("/v1/factories/{name}", { params });
  await api.GET("/v1/installations", { params: { header: { "X-Outerlayer-App-Id": "blue" } } });
}

export async function service(): Promise<void> {
  await api.GET("/health");
  await api.GET("/v1/health/ingestion");
  await api.GET("/v1/capabilities");
  await api.GET("/openapi.json");
  await api.GET("/metrics", { parseAs: "text" });
}
