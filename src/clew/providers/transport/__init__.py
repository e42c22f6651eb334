"""Sending a request over HTTP: the client, its key, retries, and what a refusal means."""
