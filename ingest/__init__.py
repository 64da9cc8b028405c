"""The webhook receiver: from signed bytes to typed facts on disk. It never calls GitHub."""

WEBHOOK_PATH = "/webhooks/github"
