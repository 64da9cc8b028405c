"""Rereading GitHub into stored state: the client, the jobs, the verdicts and the schedule."""
